{{- if and .Values.priorityClass.create (include "berth.schedules" .) -}}
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: {{ include "berth.priorityClass" . | quote }}
  labels:
    {{- include "berth.labels" . | nindent 4 }}
value: {{ int64 .Values.priorityClass.value }}
description: Berth's own pods, without which the pods that ask for it stay pending.
{{- end }}
