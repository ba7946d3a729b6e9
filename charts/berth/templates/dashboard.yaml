{{- if and .Values.dashboard.enabled (include "berth.schedules" .) -}}
{{- $dashboard := .Files.Get "files/dashboard.yaml" | replace "$release" (include "berth.series" .) | fromYaml }}
{{- $id := printf "%s/%s" .Release.Namespace .Release.Name }}
{{- $_ := set $dashboard "title" (printf "Berth: %s" $id) }}
{{- $_ := set $dashboard "uid" (printf "berth-%s" (sha256sum $id | trunc 12)) }}
{{- range $index, $panel := $dashboard.panels }}
  {{- $_ := set $panel "id" (add1 $index) }}
  {{- $_ := set $panel "type" "timeseries" }}
  {{- $_ := set $panel "datasource" (dict "type" "prometheus" "uid" "${datasource}") }}
  {{- $_ := set $panel "gridPos" (dict "w" 8 "h" 8 "x" (mul 8 (mod $index 3)) "y" (mul 8 (div $index 3))) }}
{{- end -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "berth.name" . }}-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- merge (include "berth.labels" . | fromYaml) (.Values.dashboard.labels | default dict) | toYaml | nindent 4 }}
data:
  {{ include "berth.name" . }}.json: |
    {{- toPrettyJson $dashboard | nindent 4 }}
{{- end }}
