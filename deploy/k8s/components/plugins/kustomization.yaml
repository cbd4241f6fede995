# Python metrics for the checks service. Generate the ConfigMap talkgauge-plugins from your modules.
# Its name then follows its contents, so a change restarts the pods.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: deployment.yaml
    target:
      kind: Deployment
      labelSelector: app.kubernetes.io/name=talkgauge,app.kubernetes.io/component=checks
