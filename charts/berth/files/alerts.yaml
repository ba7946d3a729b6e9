# templates/alerts.yaml turns $release into the matchers of the release's series.
- alert: BerthHasNoLeader
  expr: absent(berth_leader{$release} == 1)
  for: 2m
  labels: {severity: critical}
  annotations:
    summary: "No replica of Berth is the leader, so Berth is scheduling no pods."
    description: >-
      Read the logs of Berth's pods. A bad configuration, a plugin that does not load or a missing
      permission stops the start, and the last line says which. If the pods are ready but none holds
      the Lease, check the API server, and look in the log for another Berth that holds the same
      scheduler name. If the Lease is being renewed, Berth is healthy, and Prometheus is not
      scraping it with the labels that this alert selects.

- alert: BerthWatchIsStale
  expr: berth_watch_age_seconds{$release} > 300
  for: 2m
  labels: {severity: critical}
  annotations:
    summary: "The watch of {{ $labels.kind }} in {{ $labels.pod }} has not worked for over five minutes."
    description: >-
      The replica's view of the cluster may be out of date. Its log says why the watch fails. The
      usual causes are an unreachable API server and a permission that was removed. Berth keeps
      retrying, and catches up without a restart.

# `irate` is the fallback for a scrape interval that is too long for a one-minute `rate`.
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
    description: >-
      The plugin has been raising errors or timing out for a minute. The pods' PodScheduled
      condition shows the error, and Berth's log has the traceback. Check any service that the
      plugin calls. If the errors began with an upgrade, run helm rollback. On an idle cluster, one
      pod that the plugin cannot handle is enough to fire this alert.

- alert: BerthAttemptsFail
  expr: sum by (profile) (rate(scheduler_schedule_attempts_total{$release, result="error"}[5m])) > 0
  for: 15m
  labels: {severity: warning}
  annotations:
    summary: "Scheduling attempts of the profile {{ $labels.profile }} keep ending in errors."
    description: >-
      Look for pods whose PodScheduled condition has the reason SchedulerError. The message names
      the cause, such as a plugin that raised an error, an extender that failed, or a webhook that
      denied the binding. If the errors began with an upgrade, run helm rollback. A pod that fits no
      node does not count as an error.

- alert: BerthPodsStayPending
  expr: >-
    sum(scheduler_pending_pods{$release, queue!="gated"}
    and on (instance) berth_leader{$release} == 1) > 0
  for: 30m
  labels: {severity: warning}
  annotations:
    summary: "Berth's queue has not been empty for 30 minutes, and holds {{ $value }} pods."
    description: >-
      Look at scheduler_pending_pods by queue. For pods in unschedulable, kubectl describe pod says
      what each lacks. For pods in permit, the PodScheduled condition names the plugins that they
      wait for. Pods in prefetch wait for a service that a plugin calls. Pods in active mean that
      Berth is behind, so look for a slow plugin or too little CPU. The pods need not be the same
      for the whole time, so silence this alert on a cluster that always has a queue of batch jobs.

- alert: BerthNodeWasOvercommitted
  expr: sum(increase(berth_overcommits_total{$release}[15m])) > 0
  labels: {severity: warning}
  annotations:
    summary: "Berth and another scheduler used the same free capacity on a node."
    description: >-
      The kubelet will have failed one of the pods. A controller replaces that pod, but a pod
      without a controller stays failed. Berth's log names the node, the pod and its scheduler. If
      this happens again, give each scheduler its own nodes.

- alert: BerthDropsEvents
  expr: sum(increase(berth_events_dropped_total{$release}[15m])) > 0
  labels: {severity: warning}
  annotations:
    summary: "Berth dropped some Events, so kubectl describe may be incomplete."
    description: >-
      Scheduling is not affected. If berth_event_backlog is high, the API server is slow or is
      throttling Berth. Otherwise the API server rejected the Events, and Berth's log says why.

- alert: BerthControllersRestart
  expr: sum(increase(berth_controller_restarts_total{$release}[15m])) > 2
  labels: {severity: warning}
  annotations:
    summary: "The controllers of Berth's plugins keep failing."
    description: >-
      The status of Reservations, quotas or your plugins' objects may be out of date. Berth's log
      has the cause. Check that the custom resource definitions are installed, and that
      rbac.extraRules lets Berth list and watch your plugins' resources.

- alert: BerthLoadIsStale
  expr: max(berth_load_stale_nodes{$release}) > 0
  for: 15m
  labels: {severity: warning}
  annotations:
    summary: "Berth has no fresh load metrics for {{ $value }} nodes."
    description: >-
      If only a few nodes are affected, check their exporters, because a node whose metrics have
      expired gets no new pods. If berth_load_outage is 1, most nodes are affected, and Berth is
      scheduling by estimates. The source of the metrics is then down, or Berth may not read it.
      Berth's log says which.

- alert: BerthGuaranteeIsUnmet
  expr: max by (quota, resource) (berth_quota_unmet_resources{$release}) > 0
  for: 15m
  labels: {severity: warning}
  annotations:
    summary: "The quota {{ $labels.quota }} has waited 15 minutes for {{ $value }} {{ $labels.resource }} that it is guaranteed."
    description: >-
      Run berth explain on one of the quota's pending pods. There are three usual causes. The
      capacity is used by pods that Berth cannot reclaim, because they have no quota or belong to
      another scheduler. Evicted pods are stuck terminating. Or the free capacity is spread over too
      many nodes for the pod or gang to fit.
