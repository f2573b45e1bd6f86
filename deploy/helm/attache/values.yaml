# standalone: attache runs its own Envoy. istio, envoy-gateway: it serves the mesh's.
mode: standalone

image:
  repository: attache # build it with deploy/Dockerfile, and push it to a registry of yours
  tag: "" # default: the chart's appVersion
  digest: "" # sha256:…, to pin the very image
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The file to serve: --set-file toolFile=tools.yaml
toolFile: |
  tools:
    - {name: hello, description: Says that attache is running., static: Hello}
# The files that it names, by their paths from it: --set-file 'files.teams/billing\.yaml=teams/billing.yaml'
files: {}

# Secrets to mount. A tool file reads a key of one as ${file:/etc/attache-secrets/SECRET/KEY}.
secrets: []
env: []
extraArgs: []

# More than one replica needs endpoint.state in the tool file.
replicas: 1
maxUnavailable: 1

# A volume at /var/lib/attache, for endpoint.state.file. Give a size, or a claim of your own.
state:
  size: ""
  storageClass: ""
  existingClaim: ""

# In a mesh, this is who attache is to upstreams.
serviceAccount:
  create: true
  name: "" # default: the release's, or without create the namespace's default
  annotations: {}

mesh:
  # What `attache envoy --for MODE` prints: --set-file mesh.resources=mesh.yaml
  resources: ""
  # envoy-gateway: a Secret with the processor's tls.crt and tls.key, and the ca.crt of the gateway's certificate.
  tlsSecret: ""

# The pods' port for MCP.
port: 8080
# IPv4 or IPv6: what the pods listen on, and the Service's family. By default the pods listen on IPv4.
ipFamily: ""
service:
  type: ClusterIP
  port: 8080

# The memory limit has room for attache and Envoy at the default endpoint.limits (docs/reference/reliability.md).
# Half of it is for the workers of code mode, so 4Gi will do for a file without that.
resources:
  requests: {cpu: 250m, memory: 256Mi}
  limits: {memory: 8Gi}
# envoy-gateway: the Envoy that sends upstream requests.
egressResources:
  requests: {cpu: 100m, memory: 96Mi}
  limits: {memory: 512Mi}

podLabels: {}
# proxy.istio.io/config is merged with the settings that attache needs.
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
