apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: fdb-operator
resources:
  - ../../crds
  - namespace.yaml
  - rbac.yaml
  - deployment.yaml
