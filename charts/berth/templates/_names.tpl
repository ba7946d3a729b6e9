{{/* The name of the release's objects, its Lease included. A Service's cannot start with a digit. */}}
{{- define "berth.name" -}}
{{- ternary "" "berth-" (regexMatch "^([a-z].*)?berth" .Release.Name) }}{{ .Release.Name }}
{{- if .IsShadow }}-shadow{{ end }}
{{- end }}

{{/* A name as a Service can have it: without dots, and of at most 63 characters. */}}
{{- define "berth.serviceName" -}}
{{- $name := replace "." "-" . }}
{{- ternary $name (printf "%s-%s" (trunc 54 $name) (sha256sum . | trunc 8)) (le (len $name) 63) }}
{{- end }}

{{- define "berth.selector" -}}
app.kubernetes.io/name: berth{{ if .IsShadow }}-shadow{{ end }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "berth.labels" -}}
{{ include "berth.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{- define "berth.metadata" -}}
name: {{ include "berth.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "berth.labels" . | nindent 2 }}
{{- end }}

{{/* For a list of the root and further labels. Kustomize refuses a key that comes twice. */}}
{{- define "berth.metadataWithLabels" -}}
{{- $metadata := include "berth.metadata" (first .) | fromYaml }}
{{- $_ := merge $metadata.labels (last . | default dict) }}
{{- toYaml $metadata }}
{{- end }}

{{- define "berth.clusterMetadata" -}}
{{ omit (include "berth.metadata" . | fromYaml) "namespace" | toYaml }}
{{- end }}

{{- define "berth.priorityClass" -}}
{{- with .Values.priorityClass }}
{{- .name | default (ternary (include "berth.name" $) "" .create) }}
{{- end }}
{{- end }}

{{/* The PromQL matchers that select the release's series. */}}
{{- define "berth.series" -}}
namespace={{ .Release.Namespace | quote }}, app_kubernetes_io_instance={{ .Release.Name | quote }}
{{- end }}
