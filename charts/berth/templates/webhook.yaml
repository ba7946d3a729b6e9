{{- if (.Values.webhook).enabled }}
{{- $name := include "berth.webhookName" . }}
{{- $port := include "berth.webhookPort" . }}
{{- $metadata := omit (include "berth.webhookMetadata" . | fromYaml) "namespace" }}
{{- $authority := "" }}
{{- if include "berth.usesCertManager" . }}
  {{- $_ := set $metadata "annotations" (dict "cert-manager.io/inject-ca-from" (printf "%s/%s" .Release.Namespace $name)) }}
{{ include "berth.issuedCertificate" . }}
{{- else }}
  {{- $secret := include "berth.ownCertificate" . }}
  {{- $authority = get (fromYaml $secret).data "ca.crt" }}
{{ $secret }}
{{- end }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "berth.webhookMetadata" . | nindent 2 }}
spec:
  selector:
    {{- include "berth.selector" . | nindent 4 }}
  ports:
    - name: webhook
      port: {{ $port }}
      targetPort: webhook
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  {{- toYaml $metadata | nindent 2 }}
webhooks:
  {{- range $profile := include "berth.webhookProfiles" . | fromYamlArray }}
  {{- range $policy, $operator := dict "Ignore" "NotIn" "Fail" "In" }}
  - name: {{ lower $policy }}.{{ $profile }}.scheduler.berth
    failurePolicy: {{ $policy }}
    timeoutSeconds: 3
    sideEffects: None
    admissionReviewVersions: [v1]
    clientConfig:
      service:
        name: {{ $name }}
        namespace: {{ $.Release.Namespace | quote }}
        port: {{ $port }}
        path: /schedulers/{{ $profile }}
      {{- with $authority }}
      caBundle: {{ . }}
      {{- end }}
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods]
        operations: [CREATE]
    # The API server applies the exemptions too, so they hold while Berth is down.
    namespaceSelector:
      matchExpressions:
        - {key: scheduler.berth/scheduler-name, operator: In, values: [{{ quote $profile }}]}
        - {key: scheduler.berth/failure-policy, operator: {{ $operator }}, values: [Fail]}
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: {{ list "kube-system" $.Release.Namespace | uniq | toJson }}
    objectSelector:
      matchExpressions:
        - {key: app.kubernetes.io/name, operator: NotIn, values: [berth, berth-shadow]}
    matchConditions:
      - name: names-no-other-scheduler
        expression: object.spec.schedulerName == "default-scheduler"
      # A mirror pod always names its node.
      - name: names-no-node
        expression: '!has(object.spec.nodeName) || object.spec.nodeName == ""'
      - name: is-not-of-a-daemon-set
        expression: >-
          !has(object.metadata.ownerReferences) ||
          !object.metadata.ownerReferences.exists(owner, owner.kind == "DaemonSet")
  {{- end }}
  {{- end }}
{{- end }}
