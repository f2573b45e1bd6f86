{{- define "controller.gatewayNamespaces" -}}
{{ .Values.gatewayNamespaces | default (list .Release.Namespace) | toJson }}
{{- end }}

{{/* Takes the chart's context, the role's suffix, and a namespace or "*". */}}
{{- define "controller.binding" -}}
{{- $release := (index . 0).Release }}
{{- $role := printf "%s-%s" $release.Name (index . 1) }}
{{- $namespace := index . 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ eq $namespace "*" | ternary "ClusterRoleBinding" "RoleBinding" }}
metadata:
  name: {{ $role }}
  {{- if ne $namespace "*" }}
  namespace: {{ quote $namespace }}
  {{- end }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $role }}}
subjects:
  - {kind: ServiceAccount, name: {{ $release.Name }}, namespace: {{ quote $release.Namespace }}}
{{- end }}
