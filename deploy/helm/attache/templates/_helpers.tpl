{{/* app is the label that `attache envoy --for istio --name RELEASE` selects by default. */}}
{{- define "attache.selector" -}}
app: {{ .Release.Name }}
{{- end }}

{{- define "attache.metadata" -}}
name: {{ .Release.Name }}
namespace: {{ .Release.Namespace }}
labels:
  {{- include "attache.labels" . | nindent 2 }}
{{- end }}

{{- define "attache.labels" -}}
{{ include "attache.selector" . }}
app.kubernetes.io/name: attache
app.kubernetes.io/instance: {{ .Release.Name }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "attache.serviceAccount" -}}
{{ .Values.serviceAccount.name | default (ternary .Release.Name "default" .Values.serviceAccount.create) }}
{{- end }}

{{/* A ConfigMap's key holds no slash. */}}
{{- define "attache.fileKey" -}}
{{ replace "/" "__" . }}
{{- end }}

{{/* The user's annotations win, but their proxy settings are merged with those that attache needs. */}}
{{- define "attache.podAnnotations" -}}
{{- $annotations := deepCopy .Values.podAnnotations }}
{{- if eq .Values.mode "istio" }}
{{- $proxy := get $annotations "proxy.istio.io/config" | fromYaml }}
{{- with $proxy.Error }}
{{- fail (printf "podAnnotations: proxy.istio.io/config: %s" .) }}
{{- end }}
{{- $prefixes := concat (dig "proxyStatsMatcher" "inclusionPrefixes" list $proxy) (list "attache" "cluster.attache_processor") | uniq }}
{{- $proxy = merge (dict "proxyStatsMatcher" (dict "inclusionPrefixes" $prefixes)) $proxy (dict "terminationDrainDuration" "35s") }}
{{- $_ := set $annotations "proxy.istio.io/config" (toJson $proxy) }}
{{- else }}
{{- $annotations = merge $annotations (dict "prometheus.io/scrape" "true" "prometheus.io/port" "9901" "prometheus.io/path" "/stats/prometheus") }}
{{- end }}
{{- if eq .Values.mode "envoy-gateway" }}
{{- $_ := set $annotations "checksum/mesh" (regexReplaceAll "(?m)^# printed-for: .*\n" .Values.mesh.resources "" | sha256sum) }}
{{- end }}
{{- toYaml $annotations }}
{{- end }}

{{- define "attache.container" -}}
image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}{{ with .Values.image.digest }}@{{ . }}{{ end }}"
imagePullPolicy: {{ .Values.image.pullPolicy }}
securityContext:
  runAsNonRoot: true
  readOnlyRootFilesystem: true
  allowPrivilegeEscalation: false
  capabilities: {drop: [ALL]}
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{- define "attache.fileMounts" -}}
- {name: files, mountPath: /etc/attache, readOnly: true}
{{- range $index, $secret := .Values.secrets }}
- {name: secret-{{ $index }}, mountPath: /etc/attache-secrets/{{ $secret }}, readOnly: true}
{{- end }}
{{- end }}
