{{- $election := (include "berth.config" . | fromYaml).leaderElection -}}
{{- if and .Values.flowSchema.create (include "berth.schedules" .) -}}
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  {{- include "berth.clusterMetadata" . | nindent 2 }}
spec:
  # Kubernetes does this only for the Leases of kube-system's service accounts.
  priorityLevelConfiguration:
    name: leader-election
  matchingPrecedence: 200
  distinguisherMethod:
    type: ByUser
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount:
            name: {{ include "berth.name" . }}
            namespace: {{ .Release.Namespace | quote }}
      resourceRules:
        - apiGroups: [coordination.k8s.io]
          resources: [leases]
          namespaces: {{ list $election.resourceNamespace "kube-public" | uniq | toJson }}
          verbs: [get, create, update]
{{- end }}
