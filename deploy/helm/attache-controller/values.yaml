# For the controller and for the gateways' pods. Build it with deploy/Dockerfile, and push it to a registry of yours.
image:
  repository: attache
  tag: "" # required
imagePullSecrets: []

# Where ToolGateways are served, and so where the controller may write. Default: the release's namespace.
gatewayNamespaces: []
# Where it may read Secrets and ConfigMaps, by name only. ["*"] is everywhere.
tenantNamespaces: []
# The namespaces of Gateways whose listener a ToolGateway names, where it may write EnvoyPatchPolicies.
envoyGatewayNamespaces: []

# How often Secrets and ConfigMaps are read again.
resync: 30s
replicas: 1
resources:
  requests: {cpu: 50m, memory: 128Mi}
  limits: {memory: 1Gi}
