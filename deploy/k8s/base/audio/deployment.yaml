apiVersion: apps/v1
kind: Deployment
metadata:
  name: talkgauge
spec:
  template:
    spec:
      containers:
        - name: talkgauge
          image: talkgauge-audio:0.2.0
          command: [talkgauge, serve, audio]
          resources:
            requests: {cpu: "1", memory: 768Mi}
            limits: {memory: 6Gi}
          env:
            # The limit lets each thread analyse a four-hour call.
            - name: TALKGAUGE_AUDIO_THREADS
              value: "2"
            - name: NUMBA_CACHE_DIR
              value: /tmp/numba
      # numba passes over a cache that it cannot write to, so the image's is copied.
      initContainers:
        - name: copy-kernels
          image: talkgauge-audio:0.2.0
          command: [cp, -R, /opt/numba, /tmp/]
          resources:
            requests: {cpu: 100m, memory: 64Mi}
            limits: {memory: 64Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: scratch
              mountPath: /tmp
