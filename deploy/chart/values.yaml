# docs/kubernetes.md explains these; values.schema.json checks them.

image:
  # Build deploy/Containerfile, and push it to a registry of yours.
  repository: localhost/postern
  tag: "" # the chart's appVersion
  pullPolicy: IfNotPresent
  pullSecrets: []

# What agents may do. Each gets a Secret RELEASE-NAME with its client certificate, in its namespace.
# Every pod of that namespace can then reach only the proxy, so give agents a namespace of their own.
workloads: {}
#  coder:
#    namespace: agents # the default
#    providers: [github]
#    policy: # or as text: --set-file workloads.coder.policy=coder.yaml
#      version: 1
#      network_policies: {}

# Values come from Secrets of yours in the release's namespace. Other keys are those of serve.yaml.
credentials: {}
#  github: {secret: github-token, key: token, profile: github}

# Texts or, for the policies, mappings.
ceiling: ""
boundary: ""
upstreamCA: ""

# More of serve.yaml, such as limits, notices or log.
config: {}

# Switch it off where Helm cannot read the cluster, as under `helm template` or Argo CD: it would make new keys
# each time. Then provide the Secrets yourself.
generateSecrets: true

replicas: 2 # with autoscaling, the least
workers: 2
drainSeconds: 30
autoscaling:
  enabled: true
  maxReplicas: 10
  cpuPercent: 70
resources:
  requests: {cpu: 500m, memory: 128Mi}
  limits: {memory: 1Gi}

service:
  clusterIP: "" # agents have no DNS, so they are given this address
  ipv6: false # whether pods are reached over IPv6

# The instance that keeps suggestions and approvals for all replicas.
review:
  storage: 1Gi
  storageClassName: ""
  resources:
    requests: {cpu: 50m, memory: 64Mi}
    limits: {memory: 512Mi}

podAnnotations: {}
nodeSelector: {}
tolerations: []
