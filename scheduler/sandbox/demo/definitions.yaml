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
          description: What a team is guaranteed, and the most that it may use.
          type: object
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              properties:
                min:
                  description: The guarantee. Other teams may borrow it while it is idle.
                  type: object
                  additionalProperties:
                    x-kubernetes-int-or-string: true
                    anyOf: [{type: integer}, {type: string}]
                    pattern: '^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+))?$'
                max:
                  description: The limit. A resource that it does not name has none.
                  type: object
                  additionalProperties:
                    x-kubernetes-int-or-string: true
                    anyOf: [{type: integer}, {type: string}]
                    pattern: '^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+))?$'
            status:
              type: object
              properties:
                used:
                  description: What the team's placed pods request.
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
          description: What a team is guaranteed, and the most that it may use.
          type: object
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              properties:
                min:
                  description: The guarantee. Other teams may borrow it while it is idle.
                  type: object
                  additionalProperties:
                    x-kubernetes-int-or-string: true
                    anyOf: [{type: integer}, {type: string}]
                    pattern: '^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+))?$'
                max:
                  description: The limit. A resource that it does not name has none.
                  type: object
                  additionalProperties:
                    x-kubernetes-int-or-string: true
                    anyOf: [{type: integer}, {type: string}]
                    pattern: '^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+))?$'
            status:
              type: object
              properties:
                used:
                  description: What the team's placed pods request.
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
          description: Pods that get their nodes together or not at all.
          type: object
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              properties:
                minMember:
                  description: How many members must have a node before any is bound.
                  type: integer
                  format: int32
                minResources:
                  description: What must be free in the cluster before the gang is tried.
                  type: object
                  additionalProperties:
                    x-kubernetes-int-or-string: true
                    anyOf: [{type: integer}, {type: string}]
                    pattern: '^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+))?$'
                scheduleTimeoutSeconds:
                  description: The longest that the gang keeps room without starting.
                  type: integer
                  format: int32
            status:
              type: object
              properties:
                phase: {type: string}
                occupiedBy:
                  description: The owners of one of its members.
                  type: string
                scheduled:
                  description: How many members have been given a node.
                  type: integer
                  format: int32
                running: {type: integer, format: int32}
                succeeded: {type: integer, format: int32}
                failed: {type: integer, format: int32}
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
          description: Pods that get their nodes together or not at all.
          type: object
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              properties:
                minMember:
                  description: How many members must have a node before any is bound.
                  type: integer
                  format: int32
                  minimum: 1
                minResources:
                  description: What must be free in the cluster before the gang is tried.
                  type: object
                  additionalProperties:
                    x-kubernetes-int-or-string: true
                    anyOf: [{type: integer}, {type: string}]
                    pattern: '^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+))?$'
                scheduleTimeoutSeconds:
                  description: The longest that the gang keeps room without starting.
                  type: integer
                  format: int32
            status:
              type: object
              properties:
                phase: {type: string}
                occupiedBy:
                  description: The owners of one of its members.
                  type: string
                running: {type: integer, format: int32}
                succeeded: {type: integer, format: int32}
                failed: {type: integer, format: int32}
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
          description: Room that is held on a node for pods that may not exist yet.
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
                    A pod template. It says what to hold and where; its spec.schedulerName says
                    which scheduler places the Reservation.
                  x-kubernetes-preserve-unknown-fields: true
                owners:
                  description: >-
                    The pods that may use the room. A pod must match one entry, in all its parts.
                  type: array
                  minItems: 1
                  items:
                    type: object
                    properties:
                      object:
                        description: The pod itself. An empty field matches anything.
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
                          One of the pod's direct owners. An empty field matches anything.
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
                        description: The pod's labels, in any namespace.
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
                    How long after its creation the Reservation expires, such as 90m. With 0s it
                    never does, whatever `expires` says.
                  type: string
                  default: 24h
                expires:
                  description: When the Reservation expires, unless `ttl` ends it earlier.
                  type: string
                  format: date-time
                allocateOnce:
                  description: Whether the first owner uses the Reservation up.
                  type: boolean
                  default: true
                allocatePolicy:
                  description: >-
                    Unset or Aligned, an owner may add the node's free room to what is reserved.
                    Restricted, it must fit in what is left of the Reservation.
                  type: string
                  enum: [Aligned, Restricted]
                unschedulable:
                  description: Keeps the room, but takes no new owners.
                  type: boolean
                taints:
                  description: Tested against the tolerations in a pod's reservation affinity.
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
                  description: Not supported by Berth, which says so in a condition.
                  type: boolean
                preAllocationPolicy:
                  description: Not supported by Berth.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
            status:
              type: object
              properties:
                phase:
                  description: Pending, Available, Succeeded or Failed. The last two are final.
                  type: string
                nodeName:
                  description: The node on which the room is held.
                  type: string
                allocatable:
                  description: What is reserved.
                  type: object
                  additionalProperties:
                    x-kubernetes-int-or-string: true
                allocated:
                  description: What the current owners request of the reserved resources.
                  type: object
                  additionalProperties:
                    x-kubernetes-int-or-string: true
                currentOwners:
                  description: The pods that are in the Reservation, in the order of their UIDs.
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
                  description: Scheduled and Ready.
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
