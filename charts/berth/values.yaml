# The names of objects in these comments are those of a release named berth.

# The image of the scheduler, the webhook and the shadow.
image:
  # No image is published: build the Dockerfile and push it to a registry of yours.
  repository: berth
  # If empty, the chart's appVersion is used.
  tag: ""
  # A digest such as sha256:... is used in place of the tag.
  digest: ""
  pullPolicy: IfNotPresent
# The Secrets for a private registry, each as {name: NAME}.
imagePullSecrets: []

# The scheduler itself.
scheduler:
  # If false, the release runs only the shadow, and gets no permission to write.
  enabled: true

# One replica schedules, and the others stand by to take over. A PodDisruptionBudget lets only one
# be evicted at a time.
replicas: 2

# Any field of a KubeSchedulerConfiguration v1, such as profiles, extenders or leaderElection.
# A single profile without a schedulerName gets the release's name. See docs/configuration.md.
# The chart copies the configuration to the ConfigMap berth-explain, which only `berth explain`
# reads. Editing that ConfigMap does not change the scheduler.
config: {}

# Any field of a BerthConfiguration, such as transformers or replaceDefaultScheduler.
berthConfig: {}

# The Python source of your plugins, by file name. A profile in `config` must also enable each
# plugin. Anyone who can read Berth's pods can read `config`, `berthConfig` and `plugins`.
# To load a file: --set-file 'plugins.spot\.py=spot.py'
plugins: {}

# Load-aware scheduling avoids nodes whose measured usage is high. See docs/load.md.
loadAware:
  # Adds LoadAwareScheduling to every profile, and grants the permissions that its source needs.
  # Prometheus needs none: mount its token and CA with extraVolumes and extraVolumeMounts.
  enabled: false
  # The plugin's arguments, for each profile that does not set its own.
  args: {}

# GPU packing chooses the nodes and devices that leave the fewest GPUs unusable. See docs/packing.md.
gpuPacking:
  # Adds GpuPacking to every profile.
  enabled: false
  # The plugin's arguments, for each profile that does not set its own.
  args: {}

# Quotas give teams limits and guarantees. See docs/quotas.md.
elasticQuota:
  # Adds ElasticQuota to every profile, and grants its permissions.
  enabled: false
  # The plugin's arguments, for each profile that does not set its own.
  args: {}

# An admission webhook that sends a namespace's new pods to Berth. See docs/installing.md.
webhook:
  # Runs the webhook as a second container of each replica. It acts in the namespaces that have the
  # label scheduler.berth/scheduler-name, whose value is the name of a profile.
  enabled: false
  # Who issues the certificate: chart, cert-manager or auto. With auto, the chart does, except under
  # a renderer such as Argo CD that cannot read Secrets, in a cluster that has cert-manager.
  #
  # The chart keeps its certificate in the Secret berth-webhook. To replace the certificate
  # authority, delete that Secret and upgrade. A renderer that cannot read the Secret creates a new
  # authority each time. To keep the first one, run `helm template` with --dry-run=server, and keep
  # the output out of Git because it holds the keys. Under Argo CD, add this to the Application:
  #
  #   syncPolicy:
  #     syncOptions: [RespectIgnoreDifferences=true]
  #   ignoreDifferences:
  #     - kind: Secret
  #       name: berth-webhook
  #       jsonPointers: [/data, /metadata/annotations]
  #     - group: admissionregistration.k8s.io
  #       kind: MutatingWebhookConfiguration
  #       name: berth-webhook
  #       jqPathExpressions: [".webhooks[].clientConfig.caBundle"]
  issuer: auto
  # An upgrade renews the chart's certificate once it is this many days old. The certificate is
  # valid for ten years, and the pods load a renewed one without a restart.
  renewAfterDays: 365
  # The firewall of a managed control plane usually allows this port, because kubelets use it.
  port: 10250
  # The requests and limits of the webhook's container.
  resources:
    requests:
      cpu: 100m
      memory: 64Mi
    limits:
      memory: 256Mi

# A shadow compares Berth's decisions with those of a live scheduler. See docs/shadow.md.
shadow:
  # Runs `berth shadow` as the Deployment berth-shadow, with a role that can only read.
  enabled: false
  # The scheduler to compare with. Name one of Berth's profiles to try a change beside a live Berth.
  scheduler: default-scheduler
  # The namespaces whose pods are compared. If empty, all are.
  namespaces: []
  # The shadow uses the scheduler's values. To change one for the shadow alone, repeat it here:
  # config, berthConfig, plugins, loadAware, gpuPacking, elasticQuota, rbac or resources.
  # Mappings are merged, and a list is replaced. A change here does not restart the scheduler.

# The custom resource definitions of Reservations, PodGroups and ElasticQuotas.
crds:
  # Creates the definitions that the cluster lacks, under Helm, Flux's HelmRelease and Argo CD. The
  # chart never changes or deletes a definition. A plain `helm template` cannot tell which are
  # missing, and prints none, so run `kubectl create -f charts/berth/definitions` as well.
  # With --validate or --dry-run=server it does print them. Create the definitions before you save
  # that output, or `kubectl delete -f` on the file will delete them with all their objects.
  install: true

# Berth's permissions. See docs/security.md.
rbac:
  # More rules for the ClusterRole, for what your plugins read or write. Every plugin gets them.
  extraRules: []

# The scheduler's ServiceAccount.
serviceAccount:
  # For example, to give your plugins a cloud identity. The shadow does not get these.
  annotations: {}

# The log, which goes to standard error.
log:
  # text or json.
  format: json
  # debug, info, warning or error. At debug, Berth logs every scheduling attempt.
  level: info

# The web page and the debug API. See docs/page.md.
debug:
  # They have no authentication, so they listen only on the pod's loopback address.
  # Reach them with `kubectl port-forward POD 10252`.
  enabled: false

# The scheduler's requests and limits. docs/performance.md says how to size them.
# There is no CPU limit, because a throttled leader delays every pod.
resources:
  requests:
    cpu: 500m
    memory: 512Mi
  limits:
    memory: 2Gi

# The priority of Berth's own pods. The chart creates a class, because some clouds restrict the use
# of the system classes.
priorityClass:
  # If false, set `name` to an existing class, or leave it empty to use no class.
  create: true
  # If empty, the class that the chart creates is named after the release.
  name: ""
  # This is the highest value that is not reserved for the system. It cannot be changed later.
  value: 1000000000

# API Priority and Fairness.
flowSchema:
  # Puts Berth's requests for Leases at the priority level leader-election. Without this, a busy
  # API server queues them behind Berth's own bindings and Events.
  create: true

# Spreads the replicas over hosts and zones. The chart adds the labelSelector to each constraint.
topologySpreadConstraints:
  - topologyKey: kubernetes.io/hostname
    maxSkew: 1
    whenUnsatisfiable: ScheduleAnyway
  - topologyKey: topology.kubernetes.io/zone
    maxSkew: 1
    whenUnsatisfiable: ScheduleAnyway
# These three choose the nodes for Berth's own pods, which kube-scheduler places.
nodeSelector:
  kubernetes.io/os: linux
affinity: {}
tolerations: []

# More labels and annotations for Berth's own pods.
podLabels: {}
podAnnotations: {}

# These two contexts pass the `restricted` Pod Security level. They name no user or group, so the
# image's user 65532 is used unless the platform assigns another, as OpenShift does. /tmp is writable.
podSecurityContext:
  runAsNonRoot: true
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

# More variables and volumes for the scheduler and the shadow, such as a token or a CA from a Secret.
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

# A ServiceMonitor for the Prometheus Operator.
serviceMonitor:
  # The ServiceMonitor replaces the pods' prometheus.io/* annotations.
  enabled: false
  # How often Prometheus scrapes. With a longer interval, BerthPluginFailsEveryPod fires later.
  interval: 30s
  # The labels by which your Prometheus selects ServiceMonitors.
  labels: {}

# A PrometheusRule with the alerts of files/alerts.yaml. Without the Prometheus Operator, print it
# with `helm template --show-only templates/alerts.yaml`, and use its spec as a rule file.
alerts:
  enabled: false
  # The labels by which your Prometheus selects rules.
  labels: {}

# A ConfigMap with a Grafana dashboard. Without Grafana's sidecar, print it with
# `helm template --show-only templates/dashboard.yaml`, and import the JSON in it.
dashboard:
  enabled: false
  # The labels by which Grafana's sidecar selects dashboards.
  labels:
    grafana_dashboard: "1"

# A NetworkPolicy that admits connections only to the metrics port and the webhook's port.
networkPolicy:
  enabled: false
  # The peers that may connect to the metrics port. If empty, any peer may.
  from: []
  # Egress rules, which must allow the API server. If empty, egress is not restricted.
  egress: []
