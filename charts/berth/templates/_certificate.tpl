{{/*
The chart's own certificate, as a Secret. The authority is kept for good and signs each renewal, so the
API server trusts the old certificate and the new one, in whatever order the pods get them.
*/}}
{{- define "berth.ownCertificate" -}}
{{- $name := include "berth.webhookName" . }}
{{- $live := lookup "v1" "Secret" .Release.Namespace $name }}
{{- $data := pick ($live.data | default dict) "ca.crt" "ca.key" "tls.crt" "tls.key" }}
{{- $issued := dig "metadata" "annotations" "scheduler.berth/issued" "" $live }}
{{- if lt (len $data) 4 }}
  {{- $authority := genCA "berth-webhook-ca" 36500 }}
  {{- $data = dict "ca.crt" (b64enc $authority.Cert) "ca.key" (b64enc $authority.Key) }}
  {{- $issued = "" }}
{{- end }}
{{- $format := "2006-01-02T15:04:05Z07:00" }}
{{- $age := sub (unixEpoch now) (toDate $format $issued | unixEpoch) }}
{{- if ge $age (dig "renewAfterDays" 365 .Values.webhook | int | mul 86400) }}
  {{- $authority := buildCustomCert (get $data "ca.crt") (get $data "ca.key") }}
  {{- $pair := genSignedCert "berth-webhook" nil (list (printf "%s.%s.svc" $name .Release.Namespace)) 3650 $authority }}
  {{- $_ := set $data "tls.crt" (b64enc $pair.Cert) }}
  {{- $_ := set $data "tls.key" (b64enc $pair.Key) }}
  {{- $issued = dateInZone $format now "UTC" }}
{{- end -}}
apiVersion: v1
kind: Secret
metadata:
  {{- include "berth.webhookMetadata" . | nindent 2 }}
  annotations:
    scheduler.berth/issued: {{ quote $issued }}
type: kubernetes.io/tls
data:
  {{- toYaml $data | nindent 2 }}
{{- end }}

{{/* The same arrangement for cert-manager: a lasting authority, and a certificate that it renews. */}}
{{- define "berth.issuedCertificate" -}}
{{- $name := include "berth.webhookName" . }}
{{- $ofAuthority := set (include "berth.metadata" . | fromYaml) "name" (print $name "-ca") -}}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- toYaml $ofAuthority | nindent 2 }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- toYaml $ofAuthority | nindent 2 }}
spec:
  isCA: true
  commonName: berth-webhook-ca
  duration: 876000h0m0s
  privateKey: {rotationPolicy: Never}
  secretName: {{ $name }}-ca
  issuerRef: {name: {{ $name }}-ca}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "berth.webhookMetadata" . | nindent 2 }}
spec:
  ca: {secretName: {{ $name }}-ca}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "berth.webhookMetadata" . | nindent 2 }}
spec:
  dnsNames: [{{ $name }}.{{ .Release.Namespace }}.svc]
  secretName: {{ include "berth.webhookSecret" . }}
  issuerRef: {name: {{ $name }}}
{{- end }}
