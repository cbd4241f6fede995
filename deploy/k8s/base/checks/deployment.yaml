apiVersion: apps/v1
kind: Deployment
metadata:
  name: talkgauge
spec:
  template:
    spec:
      containers:
        - name: talkgauge
          image: talkgauge-checks:0.2.0
          command: [talkgauge, serve, checks]
          resources:
            requests: {cpu: 250m, memory: 128Mi}
            limits: {memory: 1Gi}
          env:
            - name: TALKGAUGE_API_CREDENTIALS
              valueFrom:
                secretKeyRef:
                  name: talkgauge-keys
                  key: api-credentials
                  optional: true
