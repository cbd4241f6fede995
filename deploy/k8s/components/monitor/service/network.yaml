# Its callers may be anywhere, as they must show a token or a signature.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: talkgauge
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: talkgauge
      app.kubernetes.io/component: monitor
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: 8080}]
  egress:
    - to:
        - podSelector:
            # Kustomize would put the monitor's own label in `matchLabels`.
            matchExpressions:
              - {key: app.kubernetes.io/name, operator: In, values: [talkgauge]}
              - {key: app.kubernetes.io/component, operator: In, values: [gateway]}
      ports: [{port: 50051}]
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    # The database, the bucket, linked recordings and the alerts' webhook.
    - to:
        - namespaceSelector: {}
        - ipBlock: {cidr: 0.0.0.0/0, except: [169.254.0.0/16]}
      ports: [{port: 5432}, {port: 443}]
