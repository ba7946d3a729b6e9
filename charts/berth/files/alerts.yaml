# templates/alerts.yaml turns $release into the matchers of the release's series.
- alert: BerthHasNoLeader
  expr: absent(berth_leader{$release} == 1)
  for: 2m
  labels: {severity: critical}
  annotations:
    summary: No replica of Berth leads, so none of its pods is scheduled.

- alert: BerthWatchIsStale
  expr: berth_watch_age_seconds{$release} > 300
  for: 2m
  labels: {severity: critical}
  annotations:
    summary: "{{ $labels.pod }} has had no news of {{ $labels.kind }} for over five minutes."

# `irate` stands in where Prometheus scrapes too seldom for a rate over one minute.
- alert: BerthPluginFailsEveryPod
  expr: >-
    sum by (profile, plugin) (increase(berth_plugin_errors_total{$release, profile!=""}[2m])) > 2
    and sum by (profile, plugin) (
    rate(berth_plugin_errors_total{$release, profile!=""}[1m])
    or irate(berth_plugin_errors_total{$release, profile!=""}[5m])) > 0
    unless on (profile) sum by (profile) (
    rate(scheduler_schedule_attempts_total{$release, result="scheduled"}[1m])
    or irate(scheduler_schedule_attempts_total{$release, result="scheduled"}[5m])) > 0
  for: 15s
  labels: {severity: warning}
  annotations:
    summary: "The plugin {{ $labels.plugin }} keeps failing, and the profile {{ $labels.profile }} binds no pod."

- alert: BerthAttemptsFail
  expr: sum by (profile) (rate(scheduler_schedule_attempts_total{$release, result="error"}[5m])) > 0
  for: 15m
  labels: {severity: warning}
  annotations:
    summary: "Attempts of the profile {{ $labels.profile }} keep ending in errors."

- alert: BerthPodsStayPending
  expr: >-
    sum(scheduler_pending_pods{$release, queue!="gated"}
    and on (instance) berth_leader{$release} == 1) > 0
  for: 30m
  labels: {severity: warning}
  annotations:
    summary: "Berth's queue has not been empty for 30 minutes, and holds {{ $value }} pods."

- alert: BerthNodeWasOvercommitted
  expr: sum(increase(berth_overcommits_total{$release}[15m])) > 0
  labels: {severity: warning}
  annotations:
    summary: Berth and another scheduler gave away the same room on a node.

- alert: BerthDropsEvents
  expr: sum(increase(berth_events_dropped_total{$release}[15m])) > 0
  labels: {severity: warning}
  annotations:
    summary: Berth gave up on some Events, so kubectl describe does not tell the whole story.

- alert: BerthControllersRestart
  expr: sum(increase(berth_controller_restarts_total{$release}[15m])) > 2
  labels: {severity: warning}
  annotations:
    summary: The controllers of Berth's plugins keep failing, so the status of their objects may be old.

- alert: BerthLoadIsStale
  expr: max(berth_load_stale_nodes{$release}) > 0
  for: 15m
  labels: {severity: warning}
  annotations:
    summary: "Berth has no fresh report of the load on {{ $value }} nodes."

- alert: BerthGuaranteeIsUnmet
  expr: max by (quota, resource) (berth_quota_unmet_resources{$release}) > 0
  for: 15m
  labels: {severity: warning}
  annotations:
    summary: "The quota {{ $labels.quota }} has waited 15 minutes for {{ $value }} {{ $labels.resource }} that it is guaranteed."
