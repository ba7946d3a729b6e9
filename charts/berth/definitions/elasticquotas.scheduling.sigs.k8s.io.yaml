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
