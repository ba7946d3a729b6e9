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
