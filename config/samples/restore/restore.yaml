apiVersion: apps.foundationdb.org/v1beta2
kind: FoundationDBRestore
metadata:
  name: restored
spec:
  destinationClusterName: restored
  blobStoreConfiguration:
    accountName: "@store:443" # your store's host and port
    bucket: fdb-backups
    backupName: sample
    credentialsSecretRef: {name: store-credentials}
    caSecretRef: {name: store-ca} # leave it out for a public CA
  podTemplateSpec:
    spec:
      containers:
        - name: foundationdb
          resources:
            requests: {cpu: 50m, memory: 256Mi}
            limits: {memory: 1Gi}
