{{- if .Values.monitoring.enabled }}
{{- range list "files/pod-monitor.yaml" "files/alerts.yaml" }}
{{- $object := fromYaml ($.Files.Get .) }}
{{- $_ := set $object.metadata "namespace" $.Release.Namespace }}
{{- with $.Values.monitoring.labels }}{{ $_ := set $object.metadata "labels" . }}{{ end }}
---
{{ toYaml $object }}
{{- end }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: fdb-operator-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels:
    grafana_dashboard: "1"
data:
  foundationdb.json: {{ .Files.Get "files/dashboard.json" | toJson }}
{{- end }}
