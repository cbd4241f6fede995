apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: talkgauge
resources:
  - namespace.yaml
  - gateway
  - checks
  - audio
  - sql
  - judge
  - transcribe
  - network.yaml
configMapGenerator:
  # Every service gets these, and passes over those that are not its own.
  - name: talkgauge-settings
    literals:
      - TALKGAUGE_LOG_LEVEL=INFO
  - name: talkgauge-suites
    files:
      - suites/starter.yaml
