apiVersion: apps/v1
kind: Deployment
metadata:
  name: talkgauge
spec:
  template:
    spec:
      containers:
        - name: talkgauge
          image: talkgauge-gateway:0.2.0
          command: [talkgauge, serve, gateway]
          resources:
            requests: {cpu: 500m, memory: 384Mi}
            limits: {memory: 3Gi}
          env:
            - name: TALKGAUGE_AUTH_TOKENS
              valueFrom:
                secretKeyRef:
                  name: talkgauge-keys
                  key: caller-tokens
            - name: TALKGAUGE_WORKER_TOKEN
              valueFrom:
                secretKeyRef:
                  name: talkgauge-keys
                  key: worker-token
            - name: TALKGAUGE_CHECKS_ADDRESS
              value: talkgauge-checks:50051
            - name: TALKGAUGE_AUDIO_ADDRESS
              value: talkgauge-audio:50051
            - name: TALKGAUGE_SQL_ADDRESS
              value: talkgauge-sql:50051
            - name: TALKGAUGE_JUDGE_ADDRESS
              value: talkgauge-judge:50051
            - name: TALKGAUGE_TRANSCRIBE_ADDRESS
              value: talkgauge-transcribe:50051
            - name: TALKGAUGE_SUITES_DIR
              value: /etc/talkgauge/suites
          volumeMounts:
            - name: suites
              mountPath: /etc/talkgauge/suites
              readOnly: true
      volumes:
        - name: suites
          configMap:
            name: talkgauge-suites
        # Live calls wait here until they end.
        - name: scratch
          emptyDir:
            sizeLimit: 14Gi
