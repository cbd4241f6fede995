# TLS at the gateway and mutual TLS behind it, from the Secret talkgauge-tls.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: certificate.yaml
    target:
      kind: Deployment
      labelSelector: app.kubernetes.io/name=talkgauge
  - path: mutual.yaml
    target:
      kind: Deployment
      labelSelector: app.kubernetes.io/name=talkgauge,app.kubernetes.io/component notin (gateway,monitor)
