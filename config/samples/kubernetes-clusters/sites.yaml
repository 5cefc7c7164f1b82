apiVersion: apps.foundationdb.org/v1beta2
kind: FoundationDBCluster
metadata:
  name: one
  labels: {site: one}
spec:
  processGroupIDPrefix: one
  faultDomain: {value: one, zoneIndex: 0}
---
apiVersion: apps.foundationdb.org/v1beta2
kind: FoundationDBCluster
metadata:
  name: two
  labels: {site: two}
spec:
  processGroupIDPrefix: two
  faultDomain: {value: two, zoneIndex: 1}
---
apiVersion: apps.foundationdb.org/v1beta2
kind: FoundationDBCluster
metadata:
  name: three
  labels: {site: three}
spec:
  processGroupIDPrefix: three
  faultDomain: {value: three, zoneIndex: 2}
