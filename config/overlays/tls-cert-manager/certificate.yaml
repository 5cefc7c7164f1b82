apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: fdb-operator
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: fdb-operator
spec:
  secretName: fdb-operator-tls
  commonName: fdb-operator
  usages: [digital signature, client auth]
  privateKey:
    algorithm: ECDSA
    rotationPolicy: Always
  # Self-signed is enough for the agents. For hand-wired clusters, name the issuer that their servers trust.
  issuerRef:
    name: fdb-operator
