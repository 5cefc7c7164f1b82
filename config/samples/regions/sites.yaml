apiVersion: apps.foundationdb.org/v1beta2
kind: FoundationDBCluster
metadata:
  name: east
  labels: {site: east}
spec:
  processGroupIDPrefix: east
  dataCenter: east
  processCounts: {storage: 3, log: 1, stateless: 1}
---
apiVersion: apps.foundationdb.org/v1beta2
kind: FoundationDBCluster
metadata:
  name: west
  labels: {site: west}
spec:
  processGroupIDPrefix: west
  dataCenter: west
  processCounts: {storage: 3, log: 1, stateless: 1}
---
apiVersion: apps.foundationdb.org/v1beta2
kind: FoundationDBCluster
metadata:
  name: mid
  labels: {site: mid}
spec:
  processGroupIDPrefix: mid
  dataCenter: mid
  processCounts: {storage: -1, log: 3, stateless: -1}
