apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: fdb-operator
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: fdb-operator
  podMetricsEndpoints:
    - port: http
      interval: 30s
      # A series' namespace is its cluster's, not the operator's.
      honorLabels: true
