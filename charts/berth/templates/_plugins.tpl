{{/* The values that switch a plugin on, each with `enabled` and `args`. */}}
{{- define "berth.switches" -}}
elasticQuota: ElasticQuota
gpuPacking: GpuPacking
loadAware: LoadAwareScheduling
{{- end }}

{{/* Changes `.profile` in place, and leaves alone what it already says about `.plugin`. */}}
{{- define "berth.enable" -}}
{{- if not (include "berth.profileUses" (list .profile .plugin)) }}
  {{- $plugins := .profile.plugins | default dict }}
  {{- $point := $plugins.multiPoint | default dict }}
  {{- $_ := set $point "enabled" (append ($point.enabled | default list) (dict "name" .plugin)) }}
  {{- $_ := set .profile "plugins" (set $plugins "multiPoint" $point) }}
{{- end }}
{{- if and .args (not (include "berth.entry" (list .profile.pluginConfig .plugin))) }}
  {{- $configs := .profile.pluginConfig | default list }}
  {{- $_ := set .profile "pluginConfig" (append $configs (dict "name" .plugin "args" .args)) }}
{{- end }}
{{- end }}

{{/* For a list of named entries and a plugin: its entry as YAML, or nothing. */}}
{{- define "berth.entry" -}}
{{- $otherNames := dict "CapacityScheduling" "ElasticQuota" }}
{{- range index . 0 }}
  {{- $name := toString (.).name }}
  {{- if eq (get $otherNames $name | default $name) (index $ 1) }}{{ toYaml . }}{{ end }}
{{- end }}
{{- end }}

{{/* For a profile and a plugin: not empty if the profile enables it at any point. */}}
{{- define "berth.profileUses" -}}
{{- range (index . 0).plugins }}{{ include "berth.entry" (list (.).enabled (index $ 1)) }}{{ end }}
{{- end }}

{{/* For the root and a plugin that is off by default: not empty if any profile enables it. */}}
{{- define "berth.uses" -}}
{{- range (include "berth.config" (index . 0) | fromYaml).profiles }}
  {{- include "berth.profileUses" (list . (index $ 1)) }}
{{- end }}
{{- end }}

{{/* The sources from which the profiles read load, each followed by a space. */}}
{{- define "berth.loadSources" -}}
{{- range (include "berth.config" . | fromYaml).profiles }}
  {{- if include "berth.profileUses" (list . "LoadAwareScheduling") }}
    {{- $entry := include "berth.entry" (list .pluginConfig "LoadAwareScheduling") | fromYaml }}
    {{- ($entry.args).source | default "MetricsAPI" | printf "%s " }}
  {{- end }}
{{- end }}
{{- end }}
