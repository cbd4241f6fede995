apiVersion: apps/v1
kind: Deployment
metadata:
  name: talkgauge
spec:
  template:
    spec:
      # Longer than the pause before stopping, plus 10 s for requests, the grace for scoring, and
      # 10 s for an alert.
      terminationGracePeriodSeconds: 165
      containers:
        - name: talkgauge
          image: talkgauge-monitor:0.2.0
          command: [talkgauge, serve, monitor]
          resources:
            requests: {cpu: 500m, memory: 384Mi}
            limits: {memory: 3Gi}
          ports:
            - {containerPort: 50051, $patch: delete}
            - {containerPort: 8080, name: http}
          env:
            - name: TALKGAUGE_LISTEN
              value: 0.0.0.0:8080
            - name: TALKGAUGE_GATEWAY_ADDRESS
              value: talkgauge-gateway:50051
            - name: TALKGAUGE_TOKEN
              valueFrom:
                secretKeyRef: {name: talkgauge-monitor, key: gateway-token}
            - name: TALKGAUGE_AUTH_TOKENS
              valueFrom:
                secretKeyRef: {name: talkgauge-monitor, key: submit-tokens}
            - name: TALKGAUGE_MONITOR_READ_TOKENS
              valueFrom:
                secretKeyRef: {name: talkgauge-monitor, key: read-tokens}
            - name: TALKGAUGE_MONITOR_DATABASE
              valueFrom:
                secretKeyRef: {name: talkgauge-monitor, key: database}
            - name: TALKGAUGE_MONITOR_RECORDINGS
              valueFrom:
                secretKeyRef: {name: talkgauge-monitor, key: recordings}
            - name: TALKGAUGE_MONITOR_S3_OPTIONS
              valueFrom:
                secretKeyRef: {name: talkgauge-monitor, key: s3-options, optional: true}
            - name: TALKGAUGE_MONITOR_ADMIN_TOKENS
              valueFrom:
                secretKeyRef: {name: talkgauge-monitor, key: admin-tokens, optional: true}
            - name: TALKGAUGE_MONITOR_ALERT_URL
              valueFrom:
                secretKeyRef: {name: talkgauge-monitor, key: alert-url, optional: true}
            - name: TALKGAUGE_MONITOR_VAPI_SECRET
              valueFrom:
                secretKeyRef: {name: talkgauge-monitor, key: vapi-secret, optional: true}
            - name: TALKGAUGE_MONITOR_RETELL_SECRET
              valueFrom:
                secretKeyRef: {name: talkgauge-monitor, key: retell-secret, optional: true}
            - name: TALKGAUGE_MONITOR_ELEVENLABS_SECRET
              valueFrom:
                secretKeyRef: {name: talkgauge-monitor, key: elevenlabs-secret, optional: true}
          startupProbe:
            grpc: null
            httpGet: {path: /healthz, port: 50052}
          readinessProbe:
            grpc: null
            httpGet: {path: /healthz, port: 50052}
          # Not /healthz, as a restart does not bring the database back.
          livenessProbe:
            grpc: null
            tcpSocket: {port: 50052}
