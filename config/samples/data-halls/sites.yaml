apiVersion: apps.foundationdb.org/v1beta2
kind: FoundationDBCluster
metadata:
  name: hall-a
  labels: {site: hall-a}
spec:
  processGroupIDPrefix: hall-a
  dataHall: a
---
apiVersion: apps.foundationdb.org/v1beta2
kind: FoundationDBCluster
metadata:
  name: hall-b
  labels: {site: hall-b}
spec:
  processGroupIDPrefix: hall-b
  dataHall: b
---
apiVersion: apps.foundationdb.org/v1beta2
kind: FoundationDBCluster
metadata:
  name: hall-c
  labels: {site: hall-c}
spec:
  processGroupIDPrefix: hall-c
  dataHall: c
