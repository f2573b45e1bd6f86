{{- with .Values.state }}
{{- if and (or .size .existingClaim) (gt (int $.Values.replicas) 1) }}
{{ fail "only one process can open a state file; for more replicas use endpoint.state.redis" }}
{{- end }}
{{- if and .size (not .existingClaim) }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "attache.metadata" $ | nindent 2 }}
  annotations: {helm.sh/resource-policy: keep}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: {{ quote .size }}}}
  {{- with .storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
{{- end }}
{{- end }}
