{{- define "berth.webhookName" -}}
{{ include "berth.serviceName" (print (include "berth.name" .) "-webhook") }}
{{- end }}

{{- define "berth.webhookMetadata" -}}
{{ set (include "berth.metadata" . | fromYaml) "name" (include "berth.webhookName" .) | toYaml }}
{{- end }}

{{/* The profiles that a namespace can choose, as a YAML list. */}}
{{- define "berth.webhookProfiles" -}}
{{- $names := list }}
{{- range (include "berth.config" . | fromYaml).profiles }}
  {{- $name := toString .schedulerName }}
  {{- if or (gt (len $name) 63) (not (regexMatch "^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$" $name)) }}
    {{- fail (printf "webhook.enabled needs each schedulerName for a label and a path: rename %q to up to 63 lower-case letters, digits, - and ." $name) }}
  {{- end }}
  {{- $names = append $names $name }}
{{- end }}
{{- toYaml $names }}
{{- end }}

{{/*
Not empty if cert-manager issues the certificate. The chart can keep one of its own only with `lookup`,
which Argo CD lacks, so `auto` leaves it to cert-manager there if the cluster has it.
*/}}
{{- define "berth.usesCertManager" -}}
{{- $issuer := .Values.webhook.issuer | default "auto" }}
{{- if eq $issuer "cert-manager" }}true
{{- else if and (eq $issuer "auto") (.Capabilities.APIVersions.Has "cert-manager.io/v1") }}
  {{- if not (lookup "rbac.authorization.k8s.io/v1" "ClusterRole" "" "cluster-admin") }}true{{ end }}
{{- end }}
{{- end }}

{{/* The two issuers never share a Secret, since each must own the one that it writes. */}}
{{- define "berth.webhookSecret" -}}
{{ include "berth.webhookName" . }}{{ if include "berth.usesCertManager" . }}-issued{{ end }}
{{- end }}

{{- define "berth.webhookPort" -}}
{{ .Values.webhook.port | default 10250 | int }}
{{- end }}

{{/* A pod that is told to go serves on until the Service has dropped it. */}}
{{- define "berth.drain" -}}
lifecycle:
  preStop:
    sleep:
      seconds: 5
{{- end }}

{{- define "berth.webhookContainer" -}}
{{- /* `--reuse-values` from a chart without a webhook leaves out the defaults of values.yaml. */}}
{{- $defaults := fromYaml "{requests: {cpu: 100m, memory: 64Mi}, limits: {memory: 256Mi}}" -}}
- name: webhook
  {{- include "berth.container" (list . (dig "resources" $defaults .Values.webhook)) | nindent 2 }}
  args:
    - webhook
    - --listen=:{{ include "berth.webhookPort" . }}
    - --certificates=/etc/webhook
    - --while-ready=127.0.0.1:10251
    - --own-namespace={{ .Release.Namespace }}
    {{- range include "berth.webhookProfiles" . | fromYamlArray }}
    - --scheduler={{ . }}
    {{- end }}
    - --log-format={{ .Values.log.format }}
    - --log-level={{ .Values.log.level }}
  ports:
    - name: webhook
      containerPort: {{ include "berth.webhookPort" . }}
  readinessProbe:
    httpGet:
      scheme: HTTPS
      path: /readyz
      port: webhook
    periodSeconds: 2
    timeoutSeconds: 2
  {{- include "berth.drain" . | nindent 2 }}
  volumeMounts:
    - name: webhook-certificate
      mountPath: /etc/webhook
      readOnly: true
{{- end }}

{{- define "berth.webhookVolume" -}}
- name: webhook-certificate
  secret:
    secretName: {{ include "berth.webhookSecret" . }}
    # The authority's key stays out of the pod.
    items:
      - {key: tls.crt, path: tls.crt}
      - {key: tls.key, path: tls.key}
{{- end }}
