apiVersion: apps/v1
kind: Deployment
metadata:
  name: talkgauge
spec:
  template:
    spec:
      containers:
        - name: talkgauge
          env:
            - name: TALKGAUGE_PLUGINS_DIR
              value: /etc/talkgauge/plugins
          volumeMounts:
            - name: plugins
              mountPath: /etc/talkgauge/plugins
              readOnly: true
      volumes:
        - name: plugins
          configMap:
            name: talkgauge-plugins
            optional: true
