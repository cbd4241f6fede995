apiVersion: apps/v1
kind: Deployment
metadata:
  name: talkgauge
spec:
  template:
    spec:
      containers:
        - name: talkgauge
          image: talkgauge-sql:0.2.0
          command: [talkgauge, serve, sql]
          resources:
            requests: {cpu: 250m, memory: 384Mi}
            limits: {memory: 3Gi}
          env:
            # The limit lets each process use all of TALKGAUGE_SQL_MEMORY_MIB.
            - name: TALKGAUGE_SQL_PROCESSES
              value: "2"
