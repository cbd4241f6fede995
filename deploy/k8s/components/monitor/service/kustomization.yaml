apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: talkgauge
resources:
  - ../../../base/service
  - network.yaml
nameSuffix: -monitor
labels:
  - pairs:
      app.kubernetes.io/component: monitor
    includeSelectors: true
patches:
  - path: deployment.yaml
  - target: {kind: Service}
    patch: |
      - {op: remove, path: /spec/clusterIP}
      - {op: replace, path: /spec/ports, value: [{name: http, port: 8080, targetPort: http}]}
