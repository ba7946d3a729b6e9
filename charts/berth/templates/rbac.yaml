{{- $name := include "berth.name" . }}
{{- $election := (include "berth.config" . | fromYaml).leaderElection }}
{{- $loadSources := include "berth.loadSources" . | splitList " " -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "berth.metadata" . | nindent 2 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "berth.clusterMetadata" . | nindent 2 }}
rules:
  # What a decision reads.
  - apiGroups: [""]
    resources: [nodes, namespaces, services, replicationcontrollers]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch]
  - apiGroups: [apps]
    resources: [replicasets, statefulsets]
    verbs: [list, watch]
  # Its outcome. Annotations and labels go this way too, so no pod's spec can be changed.
  - apiGroups: [""]
    resources: [pods/binding]
    verbs: [create]
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
  # Preemption.
  - apiGroups: [""]
    resources: [pods]
    verbs: [delete]
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  # Volumes.
  - apiGroups: [""]
    resources: [persistentvolumes, persistentvolumeclaims]
    verbs: [get, list, watch, patch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses, csinodes, csidrivers, csistoragecapacities, volumeattachments]
    verbs: [list, watch]
  # Devices. Claims are created and deleted only for extended resources that a DeviceClass serves.
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, resourceslices, devicetaintrules]
    verbs: [list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims]
    verbs: [get, list, watch, patch, create, delete]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims/status, resourceclaims/binding]
    verbs: [patch]
  # Reservations.
  - apiGroups: [scheduling.koordinator.sh]
    resources: [reservations]
    verbs: [get, list, watch, delete]
  - apiGroups: [scheduling.koordinator.sh]
    resources: [reservations/status]
    verbs: [patch]
  # What admission would add to a Reservation's template.
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [list, watch]
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [limitranges]
    verbs: [list, watch]
  # Gangs. Koordinator's PodGroup has no status subresource.
  - apiGroups: [scheduling.x-k8s.io]
    resources: [podgroups]
    verbs: [get, list, watch]
  - apiGroups: [scheduling.x-k8s.io]
    resources: [podgroups/status]
    verbs: [patch]
  - apiGroups: [scheduling.sigs.k8s.io]
    resources: [podgroups]
    verbs: [get, list, watch, patch]
  {{- if has "MetricsAPI" $loadSources }}
  - apiGroups: [metrics.k8s.io]
    resources: [nodes, pods]
    verbs: [get, list]
  {{- end }}
  {{- if has "NodeMetric" $loadSources }}
  - apiGroups: [slo.koordinator.sh]
    resources: [nodemetrics]
    verbs: [get, list, watch]
  {{- end }}
  {{- with .Values.rbac.extraRules }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "berth.clusterMetadata" . | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ $name }}
subjects:
  - kind: ServiceAccount
    name: {{ $name }}
    namespace: {{ .Release.Namespace | quote }}
{{- $names := merge (dict "name" (printf "%s-scheduler-names" $name) "namespace" "kube-public") (include "berth.metadata" . | fromYaml) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- toYaml $names | nindent 2 }}
rules:
  # One Lease for each scheduler name. The rule lists no names, so that the old pods keep
  # theirs through an upgrade that renames a profile.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- toYaml $names | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ $names.name }}
subjects:
  - kind: ServiceAccount
    name: {{ $name }}
    namespace: {{ .Release.Namespace | quote }}
{{- if $election.leaderElect }}
{{- $besideLease := set (include "berth.metadata" . | fromYaml) "namespace" $election.resourceNamespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- toYaml $besideLease | nindent 2 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ $election.resourceName | quote }}]
    verbs: [get, list, watch, create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- toYaml $besideLease | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ $name }}
subjects:
  - kind: ServiceAccount
    name: {{ $name }}
    namespace: {{ .Release.Namespace | quote }}
{{- end }}
