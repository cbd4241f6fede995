apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../service
nameSuffix: -transcribe
labels:
  - pairs:
      app.kubernetes.io/component: transcribe
    includeSelectors: true
patches:
  - path: deployment.yaml
