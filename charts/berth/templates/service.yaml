{{- define "berth.service" -}}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "berth.serviceName" (include "berth.name" .) }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "berth.labels" . | nindent 4 }}
spec:
  # Each replica has figures of its own, which matter most when it is not ready.
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    {{- include "berth.selector" . | nindent 4 }}
  ports:
    - name: metrics
      port: 10251
      targetPort: metrics
{{- end }}

{{- include "berth.forBoth" (list . "berth.service") }}
