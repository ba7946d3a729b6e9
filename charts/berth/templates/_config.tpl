{{/* The KubeSchedulerConfiguration. RBAC is derived from it, so the two cannot disagree. */}}
{{- define "berth.config" -}}
{{- $config := deepCopy (.Values.config | default dict) }}
{{- $_ := set $config "apiVersion" "kubescheduler.config.k8s.io/v1" }}
{{- $_ := set $config "kind" "KubeSchedulerConfiguration" }}

{{- $election := $config.leaderElection | default dict }}
{{- $_ := set $config "leaderElection" $election }}
{{- $_ := set $election "leaderElect" (ne (toString $election.leaderElect) "false") }}
{{- $_ := set $election "resourceName" ($election.resourceName | default (include "berth.name" .)) }}
{{- $_ := set $election "resourceNamespace" ($election.resourceNamespace | default .Release.Namespace) }}
{{- if and (not $election.leaderElect) (gt (int .Values.replicas) 1) }}
  {{- fail "config.leaderElection.leaderElect is false, so all replicas would hand out the same room: set replicas to 1" }}
{{- end }}

{{- $profiles := $config.profiles | default (list dict) }}
{{- $_ := set $config "profiles" $profiles }}
{{- range $profile := $profiles }}
  {{- if not $profile.schedulerName }}
    {{- if gt (len $profiles) 1 }}
      {{- fail "config.profiles has several entries: give each a schedulerName" }}
    {{- end }}
    {{- $_ := set $profile "schedulerName" $.Release.Name }}
  {{- end }}
  {{- range $key, $plugin := include "berth.switches" $ | fromYaml }}
    {{- $switch := get $.Values $key | default dict }}
    {{- if $switch.enabled }}
      {{- include "berth.enable" (dict "profile" $profile "plugin" $plugin "args" $switch.args) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- toYaml $config }}
{{- end }}

{{- define "berth.berthConfig" -}}
{{- $config := deepCopy (.Values.berthConfig | default dict) }}
{{- $_ := set $config "apiVersion" "scheduler.berth/v1" }}
{{- $_ := set $config "kind" "BerthConfiguration" }}
{{- if .Values.plugins }}
  {{- $_ := set $config "pluginSources" (append ($config.pluginSources | default list) "./") }}
{{- end }}
{{- toYaml $config }}
{{- end }}
