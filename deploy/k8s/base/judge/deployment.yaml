apiVersion: apps/v1
kind: Deployment
metadata:
  name: talkgauge
spec:
  template:
    spec:
      containers:
        - name: talkgauge
          image: talkgauge-judge:0.2.0
          command: [talkgauge, serve, judge]
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 2Gi}
          env:
            - name: TALKGAUGE_JUDGE_API_KEY
              valueFrom:
                secretKeyRef:
                  name: talkgauge-keys
                  key: judge-api-key
                  optional: true
            - name: TALKGAUGE_WORKER_TOKEN
              valueFrom:
                secretKeyRef:
                  name: talkgauge-keys
                  key: worker-token
            - name: TALKGAUGE_SQL_ADDRESS
              value: talkgauge-sql:50051
