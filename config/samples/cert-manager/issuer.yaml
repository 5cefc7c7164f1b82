apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: sample-self-signed
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: sample-ca
spec:
  isCA: true
  commonName: sample CA
  secretName: sample-ca
  duration: 87600h
  privateKey:
    algorithm: ECDSA
  issuerRef:
    name: sample-self-signed
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: sample-ca
spec:
  ca:
    secretName: sample-ca
