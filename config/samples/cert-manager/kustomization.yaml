# Certificates from cert-manager, here under a CA that it also makes.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base
  - issuer.yaml
patches:
  - target: {kind: FoundationDBCluster}
    patch: |
      - op: add
        path: /spec/tls
        value:
          certManager:
            issuerRef:
              name: sample-ca
          certificate:
            duration: 2160h
