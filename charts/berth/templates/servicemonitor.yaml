{{- define "berth.serviceMonitor" -}}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "berth.metadataWithLabels" (list . .Values.serviceMonitor.labels) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "berth.selector" . | nindent 6 }}
  # The alerts and the dashboard tell releases apart by this label.
  podTargetLabels: [app.kubernetes.io/instance]
  endpoints:
    - port: metrics
      interval: {{ .Values.serviceMonitor.interval }}
{{- end }}

{{- if .Values.serviceMonitor.enabled }}
{{- include "berth.forBoth" (list . "berth.serviceMonitor") }}
{{- end }}
