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
