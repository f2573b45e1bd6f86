{{- $data := dict "tools.yaml" .Values.toolFile }}
{{- range $path, $content := .Values.files }}
{{- $key := include "attache.fileKey" $path }}
{{- if hasKey $data $key }}
{{ fail (printf "files: %s needs the ConfigMap's key %s, which another file has" $path $key) }}
{{- end }}
{{- $_ := set $data $key $content }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "attache.metadata" . | nindent 2 }}
data:
  {{- toYaml $data | nindent 2 }}
