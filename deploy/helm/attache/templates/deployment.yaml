{{- $mode := .Values.mode }}
{{- $any := eq .Values.ipFamily "IPv6" | ternary "[::]" "0.0.0.0" }}
{{- $claim := .Values.state.existingClaim | default (and .Values.state.size .Release.Name) }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "attache.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    {{- /* A new pod cannot open the state file until the old one has gone. */}}
    rollingUpdate: {{ if $claim }}{maxUnavailable: 1, maxSurge: 0}{{ else }}{maxUnavailable: 0, maxSurge: 1}{{ end }}
  selector:
    matchLabels:
      {{- include "attache.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- $inject := dict "sidecar.istio.io/inject" (eq $mode "istio" | toString) }}
        {{- merge (include "attache.selector" . | fromYaml) .Values.podLabels $inject | toYaml | nindent 8 }}
      # No checksum of the tool file: attache reloads it, and cuts no stream.
      annotations:
        {{- include "attache.podAnnotations" . | nindent 8 }}
    spec:
      serviceAccountName: {{ include "attache.serviceAccount" . }}
      automountServiceAccountToken: false
      {{- if $claim }}
      securityContext: {fsGroup: 65532}
      {{- end }}
      # Five seconds for the pod to leave the Service, then 25 for calls to finish.
      terminationGracePeriodSeconds: 40
      {{- range $key, $value := pick .Values "imagePullSecrets" "nodeSelector" "tolerations" "affinity" }}
      {{- if $value }}
      {{ $key }}: {{ toJson $value }}
      {{- end }}
      {{- end }}
      {{- if eq $mode "envoy-gateway" }}
      # As a sidecar, Envoy starts before attache and stops after it.
      initContainers:
        - name: envoy
          restartPolicy: Always
          {{- include "attache.container" . | nindent 10 }}
          command: [/usr/local/bin/envoy, --config-path, /etc/envoy/envoy.yaml, --disable-hot-restart, --concurrency, "2"]
          resources: {{ toJson .Values.egressResources }}
          volumeMounts:
            - {name: bootstrap, mountPath: /etc/envoy, readOnly: true}
            {{- include "attache.fileMounts" . | nindent 12 }}
      {{- end }}
      containers:
        - name: attache
          {{- include "attache.container" . | nindent 10 }}
          args:
            - {{ eq $mode "standalone" | ternary "run" "serve" }}
            - /etc/attache/tools.yaml
            - --status={{ $any }}:9902
            {{- if eq $mode "standalone" }}
            - --listen={{ $any }}:{{ .Values.port }}
            - --admin={{ $any }}:9901
            {{- else if eq $mode "envoy-gateway" }}
            - --grpc={{ $any }}:9903
            - --tls-cert=/etc/attache-tls/tls.crt
            - --tls-key=/etc/attache-tls/tls.key
            - --tls-client-ca=/etc/attache-tls/ca.crt
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env: {{ toJson .Values.env }}
          ports:
            - {name: status, containerPort: 9902}
            {{- if eq $mode "envoy-gateway" }}
            - {name: grpc, containerPort: 9903}
            {{- else }}
            - {name: http, containerPort: {{ .Values.port }}}
            {{- end }}
          readinessProbe:
            httpGet: {path: /readyz, port: status}
            periodSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: status}
            timeoutSeconds: 5
          lifecycle:
            preStop:
              sleep: {seconds: 5}
          resources: {{ toJson .Values.resources }}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            {{- if $claim }}
            - {name: state, mountPath: /var/lib/attache}
            {{- end }}
            {{- include "attache.fileMounts" . | nindent 12 }}
            {{- if eq $mode "envoy-gateway" }}
            - {name: tls, mountPath: /etc/attache-tls, readOnly: true}
            {{- end }}
      volumes:
        - {name: tmp, emptyDir: {medium: Memory, sizeLimit: 64Mi}}
        {{- /* Only the files in folders are listed, so that adding another restarts no pod. */}}
        - name: files
          projected:
            sources:
              - configMap: {name: {{ .Release.Name }}}
              {{- range $path, $_ := .Values.files }}
              {{- if contains "/" $path }}
              - configMap: {name: {{ $.Release.Name }}, items: [{key: {{ include "attache.fileKey" $path | quote }}, path: {{ quote $path }}}]}
              {{- end }}
              {{- end }}
        {{- with $claim }}
        - {name: state, persistentVolumeClaim: {claimName: {{ quote . }}}}
        {{- end }}
        {{- range $index, $secret := .Values.secrets }}
        - {name: secret-{{ $index }}, secret: {secretName: {{ quote $secret }}}}
        {{- end }}
        {{- if eq $mode "envoy-gateway" }}
        - {name: bootstrap, configMap: {name: {{ .Release.Name }}-envoy}}
        - {name: tls, secret: {secretName: {{ required "mode envoy-gateway needs mesh.tlsSecret" .Values.mesh.tlsSecret | quote }}}}
        {{- end }}
