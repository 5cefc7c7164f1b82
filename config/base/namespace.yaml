apiVersion: v1
kind: Namespace
metadata:
  name: fdb-operator
  labels:
    pod-security.kubernetes.io/enforce: restricted
