{{- /* The objects of config/base, in this release's namespace. */ -}}
{{- range splitList "\n---\n" (.Files.Get "files/rbac.yaml") }}
{{- $object := fromYaml . }}
{{- if $.Values.singleNamespace }}
  {{- $_ := set $object "kind" (trimPrefix "Cluster" $object.kind) }}
  {{- with $object.roleRef }}{{ $_ := set . "kind" "Role" }}{{ end }}
{{- end }}
{{- if not (hasPrefix "Cluster" $object.kind) }}{{ $_ := set $object.metadata "namespace" $.Release.Namespace }}{{ end }}
{{- range $object.subjects }}{{ $_ := set . "namespace" $.Release.Namespace }}{{ end }}
---
{{ toYaml $object }}
{{- end }}
