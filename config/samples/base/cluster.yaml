# A small cluster that fits one node with two cores. It says nothing of TLS, so it gets mutual TLS under its own CA.
apiVersion: apps.foundationdb.org/v1beta2
kind: FoundationDBCluster
metadata:
  name: sample
spec:
  version: 7.3.79
  # Each pod counts as a zone. For real data, remove this so that copies go to different nodes.
  faultDomain:
    key: foundationdb.org/none
  databaseConfiguration:
    redundancy_mode: double
    logs: 2
  processCounts:
    storage: 3
    log: 2
    stateless: 1 # with none, FoundationDB waits 10 to 30 s before it elects a cluster controller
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
