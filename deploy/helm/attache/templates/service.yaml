apiVersion: v1
kind: Service
metadata:
  {{- include "attache.metadata" . | nindent 2 }}
spec:
  type: {{ .Values.service.type }}
  {{- with .Values.ipFamily }}
  ipFamilies: [{{ . }}]
  {{- end }}
  selector:
    {{- include "attache.selector" . | nindent 4 }}
  ports:
    {{- if eq .Values.mode "envoy-gateway" }}
    - {name: grpc, port: 9903}
    {{- else }}
    - {name: http, port: {{ .Values.service.port }}, targetPort: {{ .Values.port }}}
    {{- end }}
