image:
  # No image is published: build the Dockerfile and push it to a registry of yours.
  repository: berth
  # The chart's appVersion if empty.
  tag: ""
  # sha256:..., which wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

scheduler:
  # With false the release runs only the shadow, and is granted no right to write.
  enabled: true

# One leads, and the others stand by with a warm cache.
replicas: 2

# Any field of a KubeSchedulerConfiguration v1, such as profiles, extenders or leaderElection.
# A sole profile without a schedulerName takes the release's name. The Lease is the release's own.
config: {}

# Any field of a BerthConfiguration, such as transformers or replaceDefaultScheduler.
berthConfig: {}

# Plugin source by file name. A profile in `config` still has to enable each plugin.
# From a file: --set-file 'plugins.spot\.py=spot.py'
plugins: {}

loadAware:
  # Adds LoadAwareScheduling to every profile, and grants the rights that its source needs.
  enabled: false
  # Its args, for each profile that gives none of its own.
  args: {}

gpuPacking:
  # Adds GpuPacking to every profile.
  enabled: false
  args: {}

elasticQuota:
  # Adds ElasticQuota to every profile, and grants its rights.
  enabled: false
  args: {}

webhook:
  # Gives Berth the new pods of each namespace that has the label
  # scheduler.berth/scheduler-name, with a profile's name as its value.
  enabled: false
  # Who makes the certificate: chart, cert-manager or auto. With auto it is the chart, unless the
  # renderer cannot read the last certificate, as Argo CD cannot, and the cluster has cert-manager.
  issuer: auto
  # An upgrade renews the chart's certificate once it is this old. It is valid for ten years.
  renewAfterDays: 365
  # The firewall of a managed control plane usually lets this port through, since kubelets use it.
  port: 10250
  resources:
    requests:
      cpu: 100m
      memory: 64Mi
    limits:
      memory: 256Mi

shadow:
  # Runs `berth shadow` in a pod of its own, with a role that can only read.
  enabled: false
  # Whose pods it compares. Name one of Berth's profiles to try a change beside the live scheduler.
  scheduler: default-scheduler
  # The namespaces whose pods it compares; all if empty.
  namespaces: []
  # It runs with the scheduler's values. To change one for the shadow alone, repeat it here:
  # config, berthConfig, plugins, loadAware, gpuPacking, elasticQuota, rbac or resources.
  # Mappings are merged, and a list is replaced.

crds:
  # Creates those of the Reservation, PodGroup and ElasticQuota definitions that the cluster lacks.
  # The chart never changes or deletes a definition. A plain `helm template` cannot tell which are
  # missing, and prints none: use `kubectl create -f charts/berth/definitions` with it.
  install: true

rbac:
  # Further rules of the ClusterRole, for what your plugins read or write.
  extraRules: []

serviceAccount:
  annotations: {}

log:
  # text or json.
  format: json
  # debug, info, warning or error.
  level: info

debug:
  # Serves the debug API, which has no authentication, on the pod's loopback address.
  # Reach it with `kubectl port-forward POD 10252`.
  enabled: false

# Enough for 5,000 nodes and 100,000 pods; docs/performance.md says how to size them.
# There is no CPU limit, since a throttled leader holds up every pod.
resources:
  requests:
    cpu: 500m
    memory: 512Mi
  limits:
    memory: 2Gi

priorityClass:
  # With false, `name` is an existing class, or empty for none.
  create: true
  # Named after the release if empty.
  name: ""
  # The highest that is not reserved for the system. Kubernetes does not let it change later.
  value: 1000000000

flowSchema:
  # Gives the Lease's renewals the priority of kube-scheduler's. Without it, a busy API server
  # queues them behind Berth's own binds and Events.
  create: true

# The chart adds the selector of the release's pods to each constraint.
topologySpreadConstraints:
  - topologyKey: kubernetes.io/hostname
    maxSkew: 1
    whenUnsatisfiable: ScheduleAnyway
  - topologyKey: topology.kubernetes.io/zone
    maxSkew: 1
    whenUnsatisfiable: ScheduleAnyway
nodeSelector:
  kubernetes.io/os: linux
affinity: {}
tolerations: []
podLabels: {}
podAnnotations: {}

# These two pass the `restricted` Pod Security level. They name no user or group, so the image's
# 65532 is used unless the platform assigns its own, as OpenShift does.
podSecurityContext:
  runAsNonRoot: true
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

# For what plugins and extenders need, such as a token or a CA from a Secret.
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

serviceMonitor:
  # For the Prometheus Operator. It replaces the pods' prometheus.io/* annotations.
  enabled: false
  interval: 30s
  # What your Prometheus selects ServiceMonitors by.
  labels: {}

alerts:
  # A PrometheusRule, for the Prometheus Operator.
  enabled: false
  # What your Prometheus selects rules by.
  labels: {}

dashboard:
  # A ConfigMap with a Grafana dashboard.
  enabled: false
  # What Grafana's sidecar selects dashboards by.
  labels:
    grafana_dashboard: "1"

networkPolicy:
  # Lets in nothing but connections to the metrics port, and to the webhook's.
  enabled: false
  # The peers that may connect to the metrics port; any if empty.
  from: []
  # Egress rules, which must let the API server through; no limit if empty.
  egress: []
