# Gives the operator TLS files of its own, from Secret fdb-operator-tls (tls.crt, tls.key, ca.crt) in its namespace.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
patches:
  - path: mount.yaml
