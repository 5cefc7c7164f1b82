# As tls-secret, with the Secret issued and renewed by cert-manager.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: fdb-operator
resources:
  - ../tls-secret
  - certificate.yaml
