# Generated from charts/berth by `make deploy`.
# Koordinator's ElasticQuota, which has no status subresource.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: elasticquotas.scheduling.sigs.k8s.io
  annotations:
    api-approved.kubernetes.io: unapproved, kept as Koordinator serves it
    # Deleting a definition deletes its objects, so Helm, Argo CD and Flux are told to keep it.
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
    kustomize.toolkit.fluxcd.io/ssa: IfNotPresent
spec:
  group: scheduling.sigs.k8s.io
  scope: Namespaced
  names:
    kind: ElasticQuota
    listKind: ElasticQuotaList
    plural: elasticquotas
    singular: elasticquota
    shortNames: [eq, eqs]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Min, type: string, jsonPath: .spec.min}
        - {name: Max, type: string, jsonPath: .spec.max}
        - {name: Used, type: string, jsonPath: .status.used}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: >-
            A team's guarantee and limit. The quota covers its own namespace if it has that
            namespace's name, and the pods that name it in the label
            quota.scheduling.koordinator.sh/name. The annotation
            quota.scheduling.koordinator.sh/namespaces can list further namespaces.
          type: object
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              properties:
                min:
                  description: >-
                    The team's guarantee, by resource. Other teams may borrow what is idle, and
                    Berth evicts their pods when this team needs it. A resource that is omitted is
                    not guaranteed, except that a parent quota then has the sum of its children's
                    guarantees.
                  type: object
                  additionalProperties:
                    x-kubernetes-int-or-string: true
                    anyOf: [{type: integer}, {type: string}]
                    pattern: '^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+))?$'
                max:
                  description: >-
                    The team's limit, by resource. A resource that is omitted is unlimited, and
                    `pods` limits the number of pods. Lowering a limit evicts nothing.
                  type: object
                  additionalProperties:
                    x-kubernetes-int-or-string: true
                    anyOf: [{type: integer}, {type: string}]
                    pattern: '^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+))?$'
            status:
              type: object
              properties:
                used:
                  description: >-
                    The total requests of the team's pods that have a node and have not finished,
                    whichever scheduler placed them.
                  type: object
                  additionalProperties:
                    x-kubernetes-int-or-string: true
                    anyOf: [{type: integer}, {type: string}]
                    pattern: '^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+))?$'
---
# The ElasticQuota of kubernetes-sigs/scheduler-plugins.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: elasticquotas.scheduling.x-k8s.io
  annotations:
    # Deleting a definition deletes its objects, so Helm, Argo CD and Flux are told to keep it.
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
    kustomize.toolkit.fluxcd.io/ssa: IfNotPresent
spec:
  group: scheduling.x-k8s.io
  scope: Namespaced
  names:
    kind: ElasticQuota
    listKind: ElasticQuotaList
    plural: elasticquotas
    singular: elasticquota
    shortNames: [eq, eqs]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Min, type: string, jsonPath: .spec.min}
        - {name: Max, type: string, jsonPath: .spec.max}
        - {name: Used, type: string, jsonPath: .status.used}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: >-
            A team's guarantee and limit. The quota covers the namespace that it is in. The
            annotation quota.scheduling.koordinator.sh/namespaces can list further namespaces.
          type: object
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              properties:
                min:
                  description: >-
                    The team's guarantee, by resource. Other teams may borrow what is idle, and
                    Berth evicts their pods when this team needs it. A resource that is omitted is
                    not guaranteed, except that a parent quota then has the sum of its children's
                    guarantees.
                  type: object
                  additionalProperties:
                    x-kubernetes-int-or-string: true
                    anyOf: [{type: integer}, {type: string}]
                    pattern: '^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+))?$'
                max:
                  description: >-
                    The team's limit, by resource. A resource that is omitted is unlimited, and
                    `pods` limits the number of pods. Lowering a limit evicts nothing.
                  type: object
                  additionalProperties:
                    x-kubernetes-int-or-string: true
                    anyOf: [{type: integer}, {type: string}]
                    pattern: '^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+))?$'
            status:
              type: object
              properties:
                used:
                  description: >-
                    The total requests of the team's pods that have a node and have not finished,
                    whichever scheduler placed them.
                  type: object
                  additionalProperties:
                    x-kubernetes-int-or-string: true
                    anyOf: [{type: integer}, {type: string}]
                    pattern: '^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+))?$'
---
# Koordinator's PodGroup, which has no status subresource.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: podgroups.scheduling.sigs.k8s.io
  annotations:
    api-approved.kubernetes.io: unapproved, kept as Koordinator serves it
    # Deleting a definition deletes its objects, so Helm, Argo CD and Flux are told to keep it.
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
    kustomize.toolkit.fluxcd.io/ssa: IfNotPresent
spec:
  group: scheduling.sigs.k8s.io
  scope: Namespaced
  names:
    kind: PodGroup
    listKind: PodGroupList
    plural: podgroups
    singular: podgroup
    shortNames: [pg, pgs]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Phase, type: string, jsonPath: .status.phase}
        - {name: MinMember, type: integer, jsonPath: .spec.minMember}
        - {name: Scheduled, type: integer, jsonPath: .status.scheduled}
        - {name: Running, type: integer, jsonPath: .status.running}
        - {name: Succeeded, type: integer, jsonPath: .status.succeeded}
        - {name: Failed, type: integer, jsonPath: .status.failed}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: >-
            A gang, which is a group of pods that are placed together or not at all. A pod becomes a
            member by naming the PodGroup in its label pod-group.scheduling.sigs.k8s.io.
          type: object
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              properties:
                minMember:
                  description: >-
                    How many members must fit before any of them is bound to a node. Further members
                    are scheduled one at a time.
                  type: integer
                  format: int32
                minResources:
                  description: >-
                    The resources that must be free, summed over all nodes, before the gang starts.
                    What the gang's own members use, and the Reservations that they would use, count
                    as free. Use it when the first pod creates the others, as a Spark driver does.
                  type: object
                  additionalProperties:
                    x-kubernetes-int-or-string: true
                    anyOf: [{type: integer}, {type: string}]
                    pattern: '^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+))?$'
                scheduleTimeoutSeconds:
                  description: >-
                    How long Berth first holds capacity for the gang while it waits, and how long
                    placed members wait for each other. After a timeout the gang tries again. The
                    default is Coscheduling's arg defaultTimeout.
                  type: integer
                  format: int32
            status:
              type: object
              properties:
                phase:
                  description: >-
                    Pending while too few members exist, and then PreScheduling until a member is
                    bound, Scheduling until minMember are bound, and Scheduled until minMember are
                    running. Running once minMember are running or have succeeded, and Finished once
                    minMember have succeeded. Failed while failed members keep the gang below
                    minMember; replacements can make it Running again.
                  type: string
                occupiedBy:
                  description: The objects, such as a Job, that own one of the members.
                  type: string
                scheduled:
                  description: How many members have been given a node.
                  type: integer
                  format: int32
                running:
                  description: How many members are running.
                  type: integer
                  format: int32
                succeeded:
                  description: How many members have succeeded.
                  type: integer
                  format: int32
                failed:
                  description: How many members have failed.
                  type: integer
                  format: int32
                scheduleStartTime:
                  description: When enough members first existed.
                  type: string
                  format: date-time
---
# The PodGroup of kubernetes-sigs/scheduler-plugins.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: podgroups.scheduling.x-k8s.io
  annotations:
    # Deleting a definition deletes its objects, so Helm, Argo CD and Flux are told to keep it.
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
    kustomize.toolkit.fluxcd.io/ssa: IfNotPresent
spec:
  group: scheduling.x-k8s.io
  scope: Namespaced
  names:
    kind: PodGroup
    listKind: PodGroupList
    plural: podgroups
    singular: podgroup
    shortNames: [pg, pgs]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Phase, type: string, jsonPath: .status.phase}
        - {name: MinMember, type: integer, jsonPath: .spec.minMember}
        - {name: Running, type: integer, jsonPath: .status.running}
        - {name: Succeeded, type: integer, jsonPath: .status.succeeded}
        - {name: Failed, type: integer, jsonPath: .status.failed}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: >-
            A gang, which is a group of pods that are placed together or not at all. A pod becomes a
            member by naming the PodGroup in its label scheduling.x-k8s.io/pod-group.
          type: object
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              properties:
                minMember:
                  description: >-
                    How many members must fit before any of them is bound to a node. Further members
                    are scheduled one at a time.
                  type: integer
                  format: int32
                  minimum: 1
                minResources:
                  description: >-
                    The resources that must be free, summed over all nodes, before the gang starts.
                    What the gang's own members use, and the Reservations that they would use, count
                    as free. Use it when the first pod creates the others, as a Spark driver does.
                  type: object
                  additionalProperties:
                    x-kubernetes-int-or-string: true
                    anyOf: [{type: integer}, {type: string}]
                    pattern: '^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+))?$'
                scheduleTimeoutSeconds:
                  description: >-
                    How long Berth first holds capacity for the gang while it waits, and how long
                    placed members wait for each other. After a timeout the gang tries again. The
                    default is Coscheduling's arg permitWaitingTimeSeconds.
                  type: integer
                  format: int32
            status:
              type: object
              properties:
                phase:
                  description: >-
                    Pending while too few members exist, and then Scheduling until minMember are
                    running. Running once minMember are running or have succeeded, and Finished once
                    minMember have succeeded. Failed while failed members keep the gang below
                    minMember; replacements can make it Running again.
                  type: string
                occupiedBy:
                  description: The objects, such as a Job, that own one of the members.
                  type: string
                running:
                  description: How many members are running.
                  type: integer
                  format: int32
                succeeded:
                  description: How many members have succeeded.
                  type: integer
                  format: int32
                failed:
                  description: How many members have failed.
                  type: integer
                  format: int32
                scheduleStartTime:
                  description: When enough members first existed.
                  type: string
                  format: date-time
---
# Berth's own definition of the Reservation API that Koordinator introduced. Where Koordinator is
# installed, keep its definition: Berth works with either.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: reservations.scheduling.koordinator.sh
  annotations:
    # Deleting a definition deletes its objects, so Helm, Argo CD and Flux are told to keep it.
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
    kustomize.toolkit.fluxcd.io/ssa: IfNotPresent
spec:
  group: scheduling.koordinator.sh
  scope: Cluster
  names:
    kind: Reservation
    listKind: ReservationList
    plural: reservations
    singular: reservation
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Phase, type: string, jsonPath: .status.phase}
        - {name: Node, type: string, jsonPath: .status.nodeName}
        - {name: TTL, type: string, jsonPath: .spec.ttl}
        - {name: Expires, type: string, jsonPath: .spec.expires}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - {name: Reserved, type: string, priority: 1, jsonPath: .status.allocatable}
        - {name: Allocated, type: string, priority: 1, jsonPath: .status.allocated}
        - name: Message
          type: string
          priority: 1
          jsonPath: .status.conditions[?(@.status=="False")].message
      schema:
        openAPIV3Schema:
          description: >-
            Capacity that is set aside on a node for pods that may not exist yet, called its owners.
          type: object
          required: [spec]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              required: [template, owners]
              properties:
                template:
                  description: >-
                    A pod template that says what to reserve and on which nodes. Its
                    spec.schedulerName chooses the scheduler. Berth applies the API server's
                    defaults, the RuntimeClass and, if the template has a namespace, that
                    namespace's LimitRanges and ElasticQuota. Webhooks do not run. The priority is
                    spec.priority, or else the Reservation's label koordinator.sh/priority, or else
                    that of priorityClassName, or else the highest possible. One pod slot is
                    reserved, unless the template requests `pods`.
                  x-kubernetes-preserve-unknown-fields: true
                owners:
                  description: >-
                    The pods that may use the Reservation. A pod must match every part of at least
                    one entry. A pod uses one Reservation at most.
                  type: array
                  minItems: 1
                  items:
                    type: object
                    properties:
                      object:
                        description: >-
                          Matches the pod itself, by namespace, name and uid. An empty field matches
                          anything.
                        type: object
                        properties:
                          apiVersion: {type: string}
                          kind: {type: string}
                          namespace: {type: string}
                          name: {type: string}
                          uid: {type: string}
                          resourceVersion: {type: string}
                          fieldPath: {type: string}
                      controller:
                        description: >-
                          Matches one of the pod's ownerReferences, such as its ReplicaSet, and the
                          pod's namespace. An empty field matches anything.
                        type: object
                        properties:
                          apiVersion: {type: string}
                          kind: {type: string}
                          namespace: {type: string}
                          name: {type: string}
                          uid: {type: string}
                          controller: {type: boolean}
                          blockOwnerDeletion: {type: boolean}
                      labelSelector:
                        description: Matches the pod's labels, in any namespace.
                        type: object
                        properties:
                          matchLabels:
                            type: object
                            additionalProperties: {type: string}
                          matchExpressions:
                            type: array
                            items:
                              type: object
                              required: [key, operator]
                              properties:
                                key: {type: string}
                                operator: {type: string}
                                values:
                                  type: array
                                  items: {type: string}
                ttl:
                  description: >-
                    How long after its creation the Reservation expires, such as 90m, even if it is
                    still pending. With 0s it never expires, and `expires` is ignored.
                  type: string
                  default: 24h
                expires:
                  description: When the Reservation expires, unless `ttl` ends it earlier.
                  type: string
                  format: date-time
                allocateOnce:
                  description: >-
                    If true, the first owner uses the Reservation up, and unused capacity returns to
                    the node. If false, owners share the Reservation, and the capacity of an owner
                    that ends returns to the Reservation.
                  type: boolean
                  default: true
                allocatePolicy:
                  description: >-
                    If unset or Aligned, an owner may use the node's free capacity in addition to
                    the Reservation. If Restricted, an owner must fit in what is left of the
                    Reservation. The annotation
                    scheduling.koordinator.sh/reservation-restricted-options, such as {"resources":
                    ["cpu"]}, applies that restriction only to some resources. A Reservation without
                    a policy never shares a node with one that has a policy.
                  type: string
                  enum: [Aligned, Restricted]
                unschedulable:
                  description: >-
                    If true, the Reservation keeps its capacity but takes no new owners, except for
                    pods whose reservation affinity names it or tolerates this.
                  type: boolean
                taints:
                  description: >-
                    Taints that a pod must tolerate in the `tolerations` of its annotation
                    scheduling.koordinator.sh/reservation-affinity. They do not apply to a pod that
                    lacks the annotation, or whose annotation names this Reservation.
                  type: array
                  items:
                    type: object
                    required: [key, effect]
                    properties:
                      key: {type: string}
                      value: {type: string}
                      effect: {type: string}
                      timeAdded: {type: string, format: date-time}
                preAllocation:
                  description: >-
                    Berth does not support this field, and marks the Reservation Invalid if it is
                    true.
                  type: boolean
                preAllocationPolicy:
                  description: Not supported by Berth.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
            status:
              type: object
              properties:
                phase:
                  description: >-
                    Pending until the Reservation has a node, and then Available. Waiting while its
                    node cannot provide the capacity. Succeeded once an owner has used it up. Failed
                    once it has expired or its node is gone. The last two are final.
                  type: string
                nodeName:
                  description: The node on which the capacity is reserved.
                  type: string
                allocatable:
                  description: The amounts that are reserved.
                  type: object
                  additionalProperties:
                    x-kubernetes-int-or-string: true
                allocated:
                  description: How much of the reserved resources the current owners request.
                  type: object
                  additionalProperties:
                    x-kubernetes-int-or-string: true
                currentOwners:
                  description: The pods that use the Reservation, in the order of their UIDs.
                  type: array
                  items:
                    type: object
                    properties:
                      apiVersion: {type: string}
                      kind: {type: string}
                      namespace: {type: string}
                      name: {type: string}
                      uid: {type: string}
                      resourceVersion: {type: string}
                      fieldPath: {type: string}
                conditions:
                  description: >-
                    The condition Scheduled is false while the Reservation has no node, with a
                    reason such as Unschedulable, SchedulerError, SchedulingGated, OverQuota or
                    Invalid. The condition Ready is true while it is Available. Otherwise its reason
                    is Allocating (an owner is being bound), RoomTaken, NodeUnusable, Invalid,
                    Succeeded or Expired.
                  type: array
                  items:
                    type: object
                    properties:
                      type: {type: string}
                      status: {type: string}
                      reason: {type: string}
                      message: {type: string}
                      lastProbeTime: {type: string, format: date-time}
                      lastTransitionTime: {type: string, format: date-time}
