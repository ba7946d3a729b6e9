{{- define "berth.account" -}}
{{- $name := include "berth.name" . -}}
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
  {{- include (.IsShadow | default false | ternary "berth.readRules" "berth.rules") . | nindent 2 }}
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
{{- end }}

{{- include "berth.forBoth" (list . "berth.account") }}

{{- if include "berth.schedules" . }}
{{- $name := include "berth.name" . }}
{{- $election := (include "berth.config" . | fromYaml).leaderElection }}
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
{{- end }}
