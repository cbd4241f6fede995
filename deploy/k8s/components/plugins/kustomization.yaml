# Python metrics for the checks service. Add your modules to the ConfigMap talkgauge-plugins, with
# `behavior: merge`. Its name then follows its contents, so a change restarts the pods.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
configMapGenerator:
  - name: talkgauge-plugins
    namespace: talkgauge
patches:
  - path: deployment.yaml
    target:
      kind: Deployment
      labelSelector: app.kubernetes.io/name=talkgauge,app.kubernetes.io/component=checks
