apiVersion: apps.foundationdb.org/v1beta2
kind: FoundationDBCluster
metadata:
  name: every-site
spec:
  version: 7.3.79
  # Each pod counts as a zone. For real data, remove this so that copies go to different nodes.
  faultDomain:
    key: foundationdb.org/none
  databaseConfiguration:
    redundancy_mode: double
    logs: 2
    usable_regions: 2
    regions:
      - datacenters:
          - {id: east, priority: 2}
          - {id: mid, priority: 1, satellite: 1}
          - {id: west, priority: 0, satellite: 1} # for when mid is lost; it then needs four storage or log pods
        satellite_redundancy_mode: one_satellite_double
        satellite_logs: 2
      - datacenters:
          - {id: west, priority: 1}
          - {id: mid, priority: 1, satellite: 1}
          - {id: east, priority: 0, satellite: 1}
        satellite_redundancy_mode: one_satellite_double
        satellite_logs: 2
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
