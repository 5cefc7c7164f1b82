# The operator's own CA, with a certificate and Secret (sample-client-orders) for one application.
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
          clients:
            - name: orders
