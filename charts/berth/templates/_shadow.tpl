{{/* Not empty unless the release runs a shadow alone. `--reuse-values` may leave the key out. */}}
{{- define "berth.schedules" -}}
{{- if ne (toString (.Values.scheduler).enabled) "false" }}true
{{- else if not (.Values.shadow).enabled }}
  {{- fail "scheduler.enabled is false, so nothing would run: set it or shadow.enabled to true" }}
{{- else if (.Values.webhook).enabled }}
  {{- fail "webhook.enabled would give pods to a scheduler that does not run: set scheduler.enabled to true" }}
{{- end }}
{{- end }}

{{/*
For the root and a template's name: renders it for the scheduler and for the shadow, as far as they run.
The shadow's root has `IsShadow`, and the values under `shadow` laid over the scheduler's.
*/}}
{{- define "berth.forBoth" -}}
{{- $root := index . 0 }}
{{- if include "berth.schedules" $root }}
---
{{ include (index . 1) $root }}
{{- end }}
{{- if ($root.Values.shadow).enabled }}
  {{- $values := deepCopy (omit $root.Values "webhook") }}
  {{- include "berth.overlay" (list $values (omit $values.shadow "enabled" "scheduler" "namespaces")) }}
  {{- $_ := set $values "replicas" 1 }}
  {{- /* A shadow must never preempt a pod, nor take on the scheduler's identity in a cloud. */}}
  {{- $_ := set $values "priorityClass" (dict "create" false) }}
  {{- $_ := set $values "serviceAccount" dict }}
---
{{ include (index . 1) (dict "IsShadow" true "Values" $values "Release" $root.Release "Chart" $root.Chart) }}
{{- end }}
{{- end }}

{{/* Lays the second mapping over the first, in place. Mappings are merged, and all else is replaced. */}}
{{- define "berth.overlay" -}}
{{- $base := index . 0 }}
{{- range $key, $value := index . 1 }}
  {{- if and (kindIs "map" $value) (kindIs "map" (get $base $key)) }}
    {{- include "berth.overlay" (list (get $base $key) $value) }}
  {{- else }}
    {{- $_ := set $base $key $value }}
  {{- end }}
{{- end }}
{{- end }}

{{/* The scheduler's rules, less every verb that writes. */}}
{{- define "berth.readRules" -}}
{{- $rules := list }}
{{- range $rule := include "berth.rules" . | fromYamlArray }}
  {{- $verbs := list }}
  {{- range list "get" "list" "watch" }}
    {{- if or (has . $rule.verbs) (has "*" $rule.verbs) }}{{ $verbs = append $verbs . }}{{ end }}
  {{- end }}
  {{- if $verbs }}{{ $rules = append $rules (set $rule "verbs" $verbs) }}{{ end }}
{{- end }}
{{- toYaml $rules }}
{{- end }}
