{{- $image := printf "%s:%s" .Values.image.repository (required "set image.tag" .Values.image.tag | toString) }}
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ .Release.Name }}, namespace: {{ quote .Release.Namespace }}}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {app.kubernetes.io/name: attache-controller, app.kubernetes.io/instance: {{ .Release.Name }}}
  template:
    metadata:
      labels: {app.kubernetes.io/name: attache-controller, app.kubernetes.io/instance: {{ .Release.Name }}}
    spec:
      serviceAccountName: {{ .Release.Name }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      containers:
        - name: controller
          image: {{ quote $image }}
          command: [/usr/local/bin/attache-controller]
          args:
            - --image={{ $image }}
            - --gateway-namespace={{ include "controller.gatewayNamespaces" . | fromJsonArray | join "," }}
            - --lease-namespace={{ .Release.Namespace }}
            - --resync={{ .Values.resync }}
            - --probes=:8081
            - --metrics=:8080
          ports:
            - {name: metrics, containerPort: 8080}
            - {name: probes, containerPort: 8081}
          livenessProbe:
            httpGet: {path: /healthz, port: probes}
          resources: {{ toJson .Values.resources }}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
