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
  {{- if $.Values.loadAware.enabled }}
    {{- include "berth.enableLoadAware" (dict "profile" $profile "args" $.Values.loadAware.args) }}
  {{- end }}
{{- end }}
{{- toYaml $config }}
{{- end }}

{{/* Changes `.profile` in place, and leaves alone what it already says about the plugin. */}}
{{- define "berth.enableLoadAware" -}}
{{- $entry := dict "name" "LoadAwareScheduling" }}
{{- if not (include "berth.usesLoadAware" .profile) }}
  {{- $plugins := .profile.plugins | default dict }}
  {{- $point := $plugins.multiPoint | default dict }}
  {{- $_ := set $point "enabled" (append ($point.enabled | default list) $entry) }}
  {{- $_ := set .profile "plugins" (set $plugins "multiPoint" $point) }}
{{- end }}
{{- if and .args (not (include "berth.loadAwareEntry" .profile.pluginConfig)) }}
  {{- $configs := .profile.pluginConfig | default list }}
  {{- $_ := set .profile "pluginConfig" (append $configs (dict "name" $entry.name "args" .args)) }}
{{- end }}
{{- end }}

{{/* The plugin's entry in a list of named ones, as YAML; empty if there is none. */}}
{{- define "berth.loadAwareEntry" -}}
{{- range . }}{{ if eq (toString .name) "LoadAwareScheduling" }}{{ toYaml . }}{{ end }}{{ end }}
{{- end }}

{{/* Not empty if the profile enables the plugin at any point. */}}
{{- define "berth.usesLoadAware" -}}
{{- range .plugins }}{{ include "berth.loadAwareEntry" (.).enabled }}{{ end }}
{{- end }}

{{/* The sources from which the profiles read load, each followed by a space. */}}
{{- define "berth.loadSources" -}}
{{- range (include "berth.config" . | fromYaml).profiles }}
  {{- if include "berth.usesLoadAware" . }}
    {{- $entry := include "berth.loadAwareEntry" .pluginConfig | fromYaml }}
    {{- ($entry.args).source | default "MetricsAPI" | printf "%s " }}
  {{- end }}
{{- end }}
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
