# A new cluster, with a CA of its own, and the sample backup restored into it.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base
  - restore.yaml
patches:
  - target: {kind: FoundationDBCluster}
    patch: |
      - {op: replace, path: /metadata/name, value: restored}
