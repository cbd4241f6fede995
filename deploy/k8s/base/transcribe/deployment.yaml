apiVersion: apps/v1
kind: Deployment
metadata:
  name: talkgauge
spec:
  template:
    spec:
      containers:
        - name: talkgauge
          image: talkgauge-transcribe:0.2.0
          command: [talkgauge, serve, transcribe]
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 6Gi}
          env:
            - name: TALKGAUGE_TRANSCRIBE_THREADS
              value: "2"
            - name: TALKGAUGE_TRANSCRIBE_API_KEY
              valueFrom:
                secretKeyRef:
                  name: talkgauge-keys
                  key: transcribe-api-key
                  optional: true
            - name: NUMBA_CACHE_DIR
              value: /tmp/numba
            # A model that the image does not hold is downloaded by each pod when it is first needed.
            - name: HF_ASSETS_CACHE
              value: /tmp/models
      # Both caches must be writable, so the image's are copied.
      initContainers:
        - name: copy-caches
          image: talkgauge-transcribe:0.2.0
          command: [cp, -R, /opt/numba, /opt/models, /tmp/]
          resources:
            requests: {cpu: 100m, memory: 64Mi}
            limits: {memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: scratch
              mountPath: /tmp
      volumes:
        - name: scratch
          emptyDir:
            sizeLimit: 6Gi
