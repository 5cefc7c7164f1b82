# Your own certificate, from Secret sample-tls (tls.crt, tls.key, ca.crt).
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base
patches:
  - target: {kind: FoundationDBCluster}
    patch: |
      - op: add
        path: /spec/tls
        value:
          secretRef:
            name: sample-tls
