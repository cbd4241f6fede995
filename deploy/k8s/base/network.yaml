# The gateway's callers may be anywhere, as they must show a token.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: talkgauge-gateway
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: talkgauge
      app.kubernetes.io/component: gateway
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: 50051}]
  egress:
    - to:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: talkgauge}
            matchExpressions:
              - key: app.kubernetes.io/component
                operator: In
                values: [checks, audio, sql, judge, transcribe]
      ports: [{port: 50051}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: talkgauge-checks
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: talkgauge
      app.kubernetes.io/component: checks
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: talkgauge}
            matchExpressions:
              - {key: app.kubernetes.io/component, operator: In, values: [gateway]}
      ports: [{port: 50051}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: talkgauge-audio
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: talkgauge
      app.kubernetes.io/component: audio
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: talkgauge}
            matchExpressions:
              - {key: app.kubernetes.io/component, operator: In, values: [gateway]}
      ports: [{port: 50051}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: talkgauge-sql
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: talkgauge
      app.kubernetes.io/component: sql
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: talkgauge}
            matchExpressions:
              - {key: app.kubernetes.io/component, operator: In, values: [gateway, judge]}
      ports: [{port: 50051}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: talkgauge-judge
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: talkgauge
      app.kubernetes.io/component: judge
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: talkgauge}
            matchExpressions:
              - {key: app.kubernetes.io/component, operator: In, values: [gateway]}
      ports: [{port: 50051}]
  egress:
    - to:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: talkgauge}
            matchExpressions:
              - {key: app.kubernetes.io/component, operator: In, values: [sql]}
      ports: [{port: 50051}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: talkgauge-transcribe
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: talkgauge
      app.kubernetes.io/component: transcribe
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: talkgauge}
            matchExpressions:
              - {key: app.kubernetes.io/component, operator: In, values: [gateway]}
      ports: [{port: 50051}]
---
# Four services reach out: the gateway for recordings, checks for api_state, and the judge and
# transcribe for their models. Audio and sql can open no connection at all.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: talkgauge-outbound
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: talkgauge}
    matchExpressions:
      - {key: app.kubernetes.io/component, operator: In, values: [gateway, checks, judge, transcribe]}
  policyTypes: [Egress]
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    - to:
        # Link-local addresses are where clouds hand out credentials.
        - ipBlock: {cidr: 0.0.0.0/0, except: [169.254.0.0/16]}
      ports: [{port: 443}]
