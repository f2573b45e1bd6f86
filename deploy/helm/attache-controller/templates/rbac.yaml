apiVersion: v1
kind: ServiceAccount
metadata: {name: {{ .Release.Name }}, namespace: {{ quote .Release.Namespace }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: {{ .Release.Name }}-watch}
rules:
  - {apiGroups: [attache-mcp.github.io], resources: [toolservers], verbs: [list, watch]}
  - {apiGroups: [attache-mcp.github.io], resources: [toolgateways], verbs: [get, list, watch, patch]} # patch, for the finalizer
  - {apiGroups: [attache-mcp.github.io], resources: [toolgateways/status, toolservers/status], verbs: [patch]}
{{- include "controller.binding" (list . "watch" "*") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: {{ .Release.Name }}-tenant}
rules:
  - {apiGroups: [""], resources: [secrets, configmaps], verbs: [get]}
{{- range .Values.tenantNamespaces }}
{{- include "controller.binding" (list $ "tenant" .) }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: {{ .Release.Name }}-gateway}
rules:
  {{- $write := "[get, create, patch, delete]" }}
  - {apiGroups: [""], resources: [secrets, configmaps, services, serviceaccounts], verbs: {{ $write }}}
  - {apiGroups: [apps], resources: [deployments], verbs: {{ $write }}}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: {{ $write }}}
  - {apiGroups: [networking.istio.io], resources: [envoyfilters], verbs: {{ $write }}}
  - {apiGroups: [security.istio.io], resources: [requestauthentications], verbs: {{ $write }}}
  - {apiGroups: [gateway.networking.k8s.io], resources: [httproutes, backendtlspolicies], verbs: {{ $write }}}
  - apiGroups: [gateway.envoyproxy.io]
    resources: [httproutefilters, envoyextensionpolicies, securitypolicies, envoypatchpolicies]
    verbs: {{ $write }}
{{- range include "controller.gatewayNamespaces" . | fromJsonArray }}
{{- if eq . "*" }}{{ fail "gatewayNamespaces takes names, and no *" }}{{ end }}
{{- include "controller.binding" (list $ "gateway" .) }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: {{ .Release.Name }}-listener}
rules:
  - {apiGroups: [gateway.envoyproxy.io], resources: [envoypatchpolicies], verbs: {{ $write }}}
{{- range .Values.envoyGatewayNamespaces }}
{{- include "controller.binding" (list $ "listener" .) }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: {{ .Release.Name }}-leader}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [attache-controller], verbs: [get, update]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
{{- include "controller.binding" (list . "leader" .Release.Namespace) }}
---
# Whoever may write a ToolServer can send its namespace's Secrets to the allowed hosts, so this
# joins only the roles that can read those anyway.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .Release.Name }}-edit-toolservers
  labels: {rbac.authorization.k8s.io/aggregate-to-edit: "true", rbac.authorization.k8s.io/aggregate-to-admin: "true"}
rules:
  - {apiGroups: [attache-mcp.github.io], resources: [toolservers], verbs: [get, list, watch, create, update, patch, delete]}
