apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - foundationdbclusters.yaml
  - foundationdbbackups.yaml
  - foundationdbrestores.yaml
  - guard.yaml
