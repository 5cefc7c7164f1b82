# Goes beside any overlay, in the operator's namespace. It needs Prometheus Operator.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - pod-monitor.yaml
  - alerts.yaml
configMapGenerator:
  - name: fdb-operator-dashboard
    files: [foundationdb.json=dashboard.json]
    options:
      disableNameSuffixHash: true
      labels:
        grafana_dashboard: "1"
