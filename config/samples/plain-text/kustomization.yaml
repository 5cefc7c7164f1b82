# No TLS for the database.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base
patches:
  - target: {kind: FoundationDBCluster}
    patch: |
      - op: add
        path: /spec/mainContainer
        value:
          enableTls: false
