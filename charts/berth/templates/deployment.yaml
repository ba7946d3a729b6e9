{{- /* The fields that all containers have, for a list of the root and the resources. */}}
{{- define "berth.container" -}}
{{- $root := first . }}
{{- with $root.Values.image }}
{{- $version := ternary (printf "@%s" .digest) (printf ":%s" (.tag | default $root.Chart.AppVersion)) (not (empty .digest)) -}}
image: {{ print .repository $version | quote }}
imagePullPolicy: {{ .pullPolicy }}
{{- end }}
resources:
  {{- toYaml (last .) | nindent 2 }}
securityContext:
  {{- toYaml $root.Values.securityContext | nindent 2 }}
terminationMessagePolicy: FallbackToLogsOnError
{{- end }}

{{- define "berth.deployment" -}}
{{- $election := (include "berth.config" . | fromYaml).leaderElection -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "berth.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    {{- if $election.leaderElect }}
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 1
    {{- else }}
    type: Recreate
    {{- end }}
  selector:
    matchLabels:
      {{- include "berth.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "berth.labels" . | fromYaml) (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      annotations:
        {{- $scrape := dict "prometheus.io/scrape" "true" "prometheus.io/port" "10251" "prometheus.io/path" "/metrics" }}
        {{- merge (dict) (.Values.podAnnotations | default dict) (.Values.serviceMonitor.enabled | default false | ternary dict $scrape) | toYaml | nindent 8 }}
    spec:
      schedulerName: default-scheduler
      serviceAccountName: {{ include "berth.name" . }}
      {{- with include "berth.priorityClass" . }}
      priorityClassName: {{ . | quote }}
      {{- end }}
      # Finishing the binds and writing the last Events takes up to 25 s.
      terminationGracePeriodSeconds: 35
      enableServiceLinks: false
      {{- range $field := list "imagePullSecrets" "nodeSelector" "affinity" "tolerations" }}
      {{- with get $.Values $field }}
      {{ $field }}:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      {{- with .Values.topologySpreadConstraints }}
      topologySpreadConstraints:
        {{- $own := dict "labelSelector" (dict "matchLabels" (include "berth.selector" $ | fromYaml)) "matchLabelKeys" (list "pod-template-hash") }}
        {{- range . }}
        - {{ merge (deepCopy .) $own | toYaml | indent 10 | trim }}
        {{- end }}
      {{- end }}
      securityContext:
        {{- toYaml .Values.podSecurityContext | nindent 8 }}
      initContainers:
        - name: files
          {{- include "berth.container" (list . .Values.resources) | nindent 10 }}
          command:
            - python
            - -c
            - |
              {{- include "berth.writeFiles" . | nindent 14 }}
            - /etc/berth
          env:
            {{- include "berth.fileVariables" . | nindent 12 }}
          volumeMounts:
            - name: berth-files
              mountPath: /etc/berth
            {{- /* This makes their mount points, which the read-only folder could not take later. */}}
            {{- range .Values.extraVolumeMounts }}
            {{- if hasPrefix "/etc/berth/" (toString .mountPath) }}
            {{- list . | toYaml | nindent 12 }}
            {{- end }}
            {{- end }}
      containers:
        - name: berth
          {{- include "berth.container" (list . .Values.resources) | nindent 10 }}
          args:
            {{- if .IsShadow }}
            - shadow
            - {{ print "--scheduler=" (.Values.shadow.scheduler | default "default-scheduler") | quote }}
            {{- range .Values.shadow.namespaces }}
            - {{ print "--namespace=" . | quote }}
            {{- end }}
            {{- else }}
            - run
            {{- end }}
            - --config=/etc/berth/berth.yaml
            - --listen=:10251
            {{- if and .Values.debug.enabled (not .IsShadow) }}
            - --debug-listen=127.0.0.1:10252
            {{- end }}
            - --log-format={{ .Values.log.format }}
            - --log-level={{ .Values.log.level }}
          env:
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - name: metrics
              containerPort: 10251
          startupProbe:
            httpGet:
              path: /livez
              port: metrics
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 90
          livenessProbe:
            httpGet:
              path: /livez
              port: metrics
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 3
          readinessProbe:
            httpGet:
              path: /readyz
              port: metrics
            periodSeconds: 5
            timeoutSeconds: 5
          volumeMounts:
            - name: berth-files
              mountPath: /etc/berth
              readOnly: true
            - name: tmp
              mountPath: /tmp
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
        {{- if (.Values.webhook).enabled }}
          {{- include "berth.drain" . | nindent 10 }}
        {{- include "berth.webhookContainer" . | nindent 8 }}
        {{- end }}
      volumes:
        - name: berth-files
          emptyDir: {}
        - name: tmp
          emptyDir:
            sizeLimit: 64Mi
        {{- if (.Values.webhook).enabled }}
        {{- include "berth.webhookVolume" . | nindent 8 }}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
{{- end }}

{{- include "berth.forBoth" (list . "berth.deployment") }}
