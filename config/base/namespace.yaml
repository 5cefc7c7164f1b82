apiVersion: v1
kind: Namespace
metadata:
  name: fdb-operator
  labels:
    pod-security.kubernetes.io/enforce: restricted
    # Databases may be put here too, so the policy in crds/guard.yaml refuses to delete it.
    foundationdb.org/guarded: "true"
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
