# Only secretName and tls are required. Postgres is yours to run.

# A Secret with the keys database-url, token and key. Only the planner and the cluster-watcher are given `key`.
# It may also have database-listen-url, which leads past a transaction pooler, and database-standby-url, from which the
# `readOnly` replicas read.
# It is read at start, so restart the Deployments after changing it.
secretName: ""

# Whether `token` is accepted, as an administrator's. Turn it off once administrators have another way in.
bootstrapToken: true

# TLS for the public API. A renewed certificate is taken up without a restart.
tls:
  secretName: "" # Of type kubernetes.io/tls.
  plaintext: false # Serve without TLS instead. For use behind a mesh or a gateway that you trust with tokens.

# Mutual TLS between replicas.
internalTls:
  # A Secret with tls.crt, tls.key and ca.crt, from a CA that signs nothing else. The certificate must have the DNS name
  # skerry.internal, and be good for both server and client authentication.
  #
  # If this is empty, the chart makes one that lasts ten years, and keeps it across upgrades. `helm template`, and so
  # Argo CD, cannot see the old one and makes another each time: with those, supply your own.
  secretName: ""

image:
  repository: skerry # Push the image of a release where your nodes can pull it.
  tag: "" # Defaults to the chart's appVersion.
  digest: "" # sha256:..., in place of the tag.
  pullPolicy: IfNotPresent
imagePullSecrets: [] # [{name: registry}]

# Set this if the pods' first address is IPv6.
ipv6: false

# Accept tokens from an OpenID Connect issuer.
oidc:
  issuer: ""
  audience: "" # The client id.
  clientSecretName: "" # A Secret with the key client-secret, if the provider needs one for a sign-in.
  scopes: [] # What a sign-in asks for, if not those of email, profile, groups and offline_access that the provider lists.
  userClaim: sub
  groupsClaim: groups
  caConfigMapName: "" # A ConfigMap with ca.crt, for an issuer with a private CA.

# Programs that the cluster-watcher may run to get a member's credential. The image has none, and no shell:
# build one that adds them, or mount them with extraVolumes. One that writes a cache also needs an emptyDir, since the
# root is read-only.
credentialPlugins: {}
#  eks-eu-1:
#    command: aws
#    args: [eks, get-token, --cluster-name=eu-1]
#    env: {AWS_REGION: eu-west-1}
#    hosts: [eu-1.example.com]

# The log filter. Logs are JSON, on standard error.
log: warn,skerry=info

otlp:
  endpoint: "" # Where to send traces, by OTLP over gRPC.

# What each service gets, unless it says otherwise under `services`.
defaults:
  replicas: 2 # With autoscaling, this is the minimum.
  # The most that each replica opens to Postgres; at least 4. The defaults come to 96 with every service at its maximum
  # and an upgrade under way, which fits Postgres's default max_connections of 100. Helm prints the sum for your values.
  # With connections to spare, a busy planner or status-aggregator does better with 15.
  databaseConnections: 6
  autoscaling:
    enabled: true
    maxReplicas: 3 # At most 64, the number of shards.
    cpuUtilization: 75 # Percent of the request.
    backlog:
      # Also scale on the mean of skerry_backlog. This needs an adapter that serves it as a custom metric of pods.
      enabled: false
  maxUnavailable: 1 # For the PodDisruptionBudget. An upgrade always starts a pod before it stops one.
  # Memory grows with the fleet, so there is no limit until you have measured yours.
  resources:
    requests: {cpu: 250m, memory: 256Mi}
  # Seconds for which a stopping pod still takes calls, while load balancers notice. Its work is handed over at once.
  drainDelaySeconds: 5
  # Replicas are spread over these, as far as the nodes allow.
  topologyKeys: [topology.kubernetes.io/zone, kubernetes.io/hostname]
  nodeSelector: {}
  tolerations: []
  priorityClassName: ""
  podAnnotations: {}
  podLabels: {}
  # Each Deployment has its own account, with no permissions. Give a cloud identity to the cluster-watcher's alone.
  serviceAccount:
    annotations: {}
    automountToken: false
  extraArgs: [] # [--max-calls=500, --max-watches=2000]
  extraEnv: []
  extraVolumes: [] # Such as the CA that `sslrootcert` names in the database's URL.
  extraVolumeMounts: []

# Each takes any key of `defaults`. Maps are merged, and lists are replaced.
services:
  cluster-watcher:
    autoscaling:
      backlog: {target: 5} # Clusters still being listed.
    resources:
      requests: {memory: 512Mi} # It holds its clusters' nodes and pods.
  planner:
    databaseConnections: 8
    autoscaling:
      backlog: {target: 100} # Applications to plan.
  reconciler:
    databaseConnections: 4
    autoscaling:
      backlog: {target: 100} # Assignments to apply.
  status-aggregator:
    autoscaling:
      backlog: {target: 200} # Statuses to store.

# Further replicas that answer calls and take no share of the work, so they scale on CPU alone. Each starts from its
# service's settings, and takes any key of `defaults`.
readOnly:
  planner:
    enabled: false
  status-aggregator:
    enabled: false

# The public API, on port 7400.
service:
  type: ClusterIP
  annotations: {}

# Drives Skerry from custom resources in this cluster. Clusters take their credentials from Secrets in this namespace.
hub:
  enabled: false
  installCRDs: true # They stay when the release is uninstalled.
  replicas: 2 # One holds the Lease and works. The others wait.
  name: hub # Two hubs of one Skerry need two names.
  tokenSecretName: "" # Its key `token` holds a Skerry token. If empty, the bootstrap token is used.
  # How the hub checks the public certificate: the name in it if that is not the Service's, and a Secret with `ca.crt`.
  tls: {serverName: "", caSecretName: ""}
  adminNamespaces: [] # Here resources may ship cluster-scoped objects, and reach other namespaces.
  inventory:
    namespace: "" # Import the ClusterProfiles here.
    accessProviders: [] # Each is one of credentialPlugins.
    publishDecisions: false
  dnsProvider: "" # route53 or plain: write DNSEndpoints for external-dns to the release's namespace.
  resources:
    requests: {cpu: 50m, memory: 128Mi}

# Other sites whose pages may call the API from a browser, such as https://grafana.example.com.
corsOrigins: []

# A way in from outside, for gRPC, JSON and the dashboard. Admit the gateway's pods in networkPolicy.clients,
# and let it keep streams open for hours.
# Unless tls.plaintext is set it must speak TLS to the pods: use a BackendTLSPolicy, or your controller's annotation.
route:
  enabled: false
  kind: HTTPRoute # Or Ingress.
  hostname: ""
  annotations: {} # For an Ingress, most controllers need one that says the backend speaks HTTP/2.
  parentRefs: [] # For a HTTPRoute: [{name: public, namespace: gateways}]
  ingress:
    className: ""
    tlsSecretName: ""

# Only this release's pods may reach port 7401. The others take lists of NetworkPolicy peers, and an empty list admits
# nobody. Egress is not restricted.
networkPolicy:
  enabled: true
  clients: # Port 7400.
    - namespaceSelector:
        matchLabels: {skerry.dev/client: "true"}
  scrapers: # Port 7402.
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: monitoring}

# The rules and the dashboard tell installations apart by namespace, so one copy of each serves them all.
monitoring:
  podMonitor: # Needs the Prometheus Operator.
    enabled: false
    labels: {}
    interval: 30s
  prometheusRule: # files/alerts.yaml. Needs the Prometheus Operator.
    enabled: false
    labels: {}
  dashboard: # files/dashboard.json, in a ConfigMap for Grafana's sidecar.
    enabled: false
    labels: {grafana_dashboard: "1"}
