{{- if ne .Values.mode "standalone" }}
{{- $command := printf "`attache envoy FILE --for %s --name %s --namespace %s`" .Values.mode .Release.Name .Release.Namespace }}
{{- $resources := required (printf "mode %s needs mesh.resources: the output of %s" .Values.mode $command) .Values.mesh.resources | trimPrefix "\ufeff" }}

{{- /* Resources for anything else would install well, and then leave the pods without their egress rules. */}}
{{- with regexFind "(?m)^# printed-for: .*" $resources | trimPrefix "# printed-for: " }}
{{- $printed := mustFromJson . }}
{{- $files := merge (dict "tools.yaml" $.Values.toolFile) $.Values.files }}
{{- $other := "" }}
{{- range $path, $sum := $printed.files }}
{{- if not (hasKey $files $path) }}
{{- $other = printf "a file that mounts %s, which files lacks" $path }}
{{- else if ne $sum (get $files $path | sha256sum) }}
{{- $other = printf "another version of %s" $path }}
{{- end }}
{{- end }}
{{- if $printed.server }}
{{- $other = printf "a server that is named %s after its file, which the pods know as tools.yaml; set name in the file" $printed.server }}
{{- else if ne $printed.mode $.Values.mode }}
{{- $other = printf "--for %s" $printed.mode }}
{{- else if ne $printed.name $.Release.Name }}
{{- $other = printf "--name %s" $printed.name }}
{{- else if ne (default $.Release.Namespace $printed.namespace) $.Release.Namespace }}
{{- $other = printf "--namespace %s" $printed.namespace }}
{{- else if and $printed.port (ne (int $printed.port) (int $.Values.port)) }}
{{- $other = printf "--port %d" (int $printed.port) }}
{{- end }}
{{- if $other }}
{{ fail (printf "mesh.resources was printed for %s. Print it again with %s" $other $command) }}
{{- end }}
{{- end }}
{{ $resources }}
{{- else if .Values.mesh.resources }}
{{ fail "mesh.resources has no effect in mode standalone" }}
{{- end }}
