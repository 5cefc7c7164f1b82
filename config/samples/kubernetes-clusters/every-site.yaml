apiVersion: apps.foundationdb.org/v1beta2
kind: FoundationDBCluster
metadata:
  name: every-site
spec:
  version: 7.3.79
  faultDomain:
    key: foundationdb.org/kubernetes-cluster
    zoneCount: 3
  databaseConfiguration:
    redundancy_mode: double
    logs: 2
  processCounts: {storage: 1, log: -1, stateless: 1}
  processes:
    general:
      podTemplate:
        spec:
          containers:
            - name: foundationdb
              resources:
                requests: {cpu: 50m, memory: 256Mi}
                limits: {memory: 1Gi}
            - name: foundationdb-kubernetes-sidecar
              resources:
                requests: {cpu: 10m, memory: 16Mi}
                limits: {memory: 128Mi}
      volumeClaimTemplate:
        spec:
          resources:
            requests:
              storage: 8Gi
