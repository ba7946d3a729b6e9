{{- if and .Values.alerts.enabled (include "berth.schedules" .) -}}
{{- $rules := .Files.Get "files/alerts.yaml" | replace "$release" (include "berth.series" .) | fromYamlArray }}
{{- range $rules }}
  {{- $_ := set .labels "namespace" $.Release.Namespace }}
  {{- $_ := set .labels "app_kubernetes_io_instance" $.Release.Name }}
{{- end -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "berth.metadataWithLabels" (list . .Values.alerts.labels) | nindent 2 }}
spec:
  groups:
    - name: {{ include "berth.name" . }}
      rules:
        {{- toYaml $rules | nindent 8 }}
{{- end }}
