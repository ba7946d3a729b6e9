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
