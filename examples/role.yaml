# Generated from charts/berth by `make deploy`.
# What `berth run` needs with no election. Bind it to the identity that it runs as.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/instance: berth
    app.kubernetes.io/name: berth
    app.kubernetes.io/version: 0.2.0
  name: berth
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
  # Devices. Claims are created only for extended resources that a DeviceClass serves.
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, resourceslices, devicetaintrules]
    verbs: [list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims]
    verbs: [get, list, watch, patch, create]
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
  # Gangs. Koordinator's and Volcano's PodGroups have no status subresource.
  - apiGroups: [scheduling.x-k8s.io]
    resources: [podgroups]
    verbs: [get, list, watch]
  - apiGroups: [scheduling.x-k8s.io]
    resources: [podgroups/status]
    verbs: [patch]
  - apiGroups: [scheduling.sigs.k8s.io]
    resources: [podgroups]
    verbs: [get, list, watch, patch]
  - apiGroups: [scheduling.volcano.sh]
    resources: [podgroups]
    verbs: [get, list, watch, patch]
  - apiGroups: [scheduling.run.ai, scheduling.k8s.io]
    resources: [podgroups]
    verbs: [get, list, watch]
  # The size of a gang that has only the annotation scheduler.berth/gang.
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list, watch]
  - apiGroups: [jobset.x-k8s.io]
    resources: [jobsets]
    verbs: [get, list, watch]
  - apiGroups: [leaderworkerset.x-k8s.io]
    resources: [leaderworkersets]
    verbs: [get, list, watch]
  # These create no pods until their PodGroup is admitted. Their templates say whose it is.
  - apiGroups: [batch.volcano.sh]
    resources: [jobs]
    verbs: [get]
  - apiGroups: [kubeflow.org]
    resources: [pytorchjobs, tfjobs, mpijobs, xgboostjobs, paddlejobs, jaxjobs]
    verbs: [get]
  # The Lease of each scheduler name. Add berth.NAME for every profile of your own.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [berth.berth]
    verbs: [get, list, watch, create, update]
