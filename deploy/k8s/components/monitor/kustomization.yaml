# The monitor, on a PostgreSQL and an S3 bucket of your own, from the Secret talkgauge-monitor.
# List it before the monitoring and tls components, so that they apply to it too.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - service
