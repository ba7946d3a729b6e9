{{- if include "berth.schedules" . -}}
# A copy for `berth explain`. No pod reads it: each carries its own files.
apiVersion: v1
kind: ConfigMap
metadata:
  {{- $metadata := include "berth.metadata" . | fromYaml }}
  {{- set $metadata "name" (print $metadata.name "-explain") | toYaml | nindent 2 }}
data:
  {{- dict "berth.yaml" (include "berth.documents" .) | toYaml | nindent 2 }}

{{- /*
The pods of earlier charts mount a ConfigMap with the release's name. It stays in the release,
unchanged, until a rollout has replaced them all, since Helm would delete it at once.
*/}}
{{- $name := include "berth.name" . }}
{{- $earlier := lookup "v1" "ConfigMap" .Release.Namespace $name }}
{{- $live := lookup "apps/v1" "Deployment" .Release.Namespace $name }}
{{- if and $live (eq (dig "metadata" "labels" "app.kubernetes.io/instance" "" $earlier) .Release.Name) }}
  {{- $status := $live.status | default dict }}
  {{- $observed := eq (int $status.observedGeneration) (int $live.metadata.generation) }}
  {{- $mounted := not (and $observed (eq (int $status.updatedReplicas) (int $status.replicas))) }}
  {{- range $live.spec.template.spec.volumes }}
    {{- $mounted = or $mounted (eq (dig "configMap" "name" "" .) $name) }}
  {{- end }}
  {{- if $mounted }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "berth.metadata" . | nindent 2 }}
data:
  {{- toYaml $earlier.data | nindent 2 }}
  {{- end }}
{{- end }}
{{- end }}
