# A Grafana dashboard. templates/dashboard.yaml lays out the panels, three to a row, and turns
# $release into the matchers of the release's series.
schemaVersion: 39
tags: [berth, scheduler]
graphTooltip: 1
refresh: 30s
time: {from: now-1h, to: now}
templating:
  list:
    - {name: datasource, label: Data source, type: datasource, query: prometheus}
panels:
  - title: Attempts
    fieldConfig: {defaults: {unit: ops, min: 0}}
    targets:
      - refId: A
        legendFormat: "{{profile}}: {{result}}"
        expr: >-
          sum by (profile, result)
          (rate(scheduler_schedule_attempts_total{$release}[$__rate_interval]))
  - title: Pending pods, as the leader counts them
    fieldConfig: {defaults: {unit: short, min: 0}}
    targets:
      - refId: A
        legendFormat: "{{queue}}"
        expr: >-
          sum by (queue) (scheduler_pending_pods{$release}
          and on (instance) berth_leader{$release} == 1)
  - title: Time from queue to bind
    fieldConfig: {defaults: {unit: s, min: 0}}
    targets:
      - refId: A
        legendFormat: median
        expr: >-
          histogram_quantile(0.5, sum by (le)
          (rate(scheduler_pod_scheduling_sli_duration_seconds_bucket{$release}[$__rate_interval])))
      - refId: B
        legendFormat: 99th percentile
        expr: >-
          histogram_quantile(0.99, sum by (le)
          (rate(scheduler_pod_scheduling_sli_duration_seconds_bucket{$release}[$__rate_interval])))
  - title: Attempt duration, 99th percentile
    fieldConfig: {defaults: {unit: s, min: 0}}
    targets:
      - refId: A
        legendFormat: "{{result}}"
        expr: >-
          histogram_quantile(0.99, sum by (le, result)
          (rate(scheduler_scheduling_attempt_duration_seconds_bucket{$release}[$__rate_interval])))
  - title: Extension points and transformers, 99th percentile
    fieldConfig: {defaults: {unit: s, min: 0}}
    targets:
      - refId: A
        legendFormat: "{{extension_point}}"
        expr: >-
          histogram_quantile(0.99, sum by (le, extension_point)
          (rate(scheduler_framework_extension_point_duration_seconds_bucket{$release}[$__rate_interval])))
      - refId: B
        legendFormat: "{{hook}}"
        expr: >-
          histogram_quantile(0.99, sum by (le, hook)
          (rate(berth_transformer_duration_seconds_bucket{$release}[$__rate_interval])))
  - title: Preemption
    fieldConfig: {defaults: {unit: ops, min: 0}}
    targets:
      - refId: A
        legendFormat: searches
        expr: sum(rate(scheduler_preemption_attempts_total{$release}[$__rate_interval]))
      - refId: B
        legendFormat: victims
        expr: sum(rate(scheduler_preemption_victims_sum{$release}[$__rate_interval]))
  - title: Leader
    fieldConfig: {defaults: {unit: bool, min: 0}}
    targets:
      - refId: A
        legendFormat: "{{pod}}"
        expr: berth_leader{$release}
  - title: Time since each watch last worked
    fieldConfig: {defaults: {unit: s, min: 0}}
    targets:
      - refId: A
        legendFormat: "{{kind}}"
        expr: max by (kind) (berth_watch_age_seconds{$release})
  - title: Event loop lag
    fieldConfig: {defaults: {unit: s, min: 0}}
    targets:
      - refId: A
        legendFormat: "{{pod}}"
        expr: berth_loop_lag_seconds{$release}
  - title: Backlogs
    fieldConfig: {defaults: {unit: short, min: 0}}
    targets:
      - refId: A
        legendFormat: "{{pod}}: inbox"
        expr: berth_inbox_backlog{$release}
      - refId: B
        legendFormat: "{{pod}}: Events"
        expr: berth_event_backlog{$release}
  - title: Overcommits, dropped Events and controller restarts
    fieldConfig: {defaults: {unit: ops, min: 0}}
    targets:
      - refId: A
        legendFormat: overcommitted nodes
        expr: sum(rate(berth_overcommits_total{$release}[$__rate_interval]))
      - refId: B
        legendFormat: dropped Events
        expr: sum(rate(berth_events_dropped_total{$release}[$__rate_interval]))
      - refId: C
        legendFormat: controller restarts
        expr: sum(rate(berth_controller_restarts_total{$release}[$__rate_interval]))
  - title: Pods entering the queue, on the leader
    fieldConfig: {defaults: {unit: ops, min: 0}}
    targets:
      - refId: A
        legendFormat: "{{event}}"
        expr: >-
          sum by (event) (rate(scheduler_queue_incoming_pods_total{$release}[$__rate_interval])
          and on (instance) berth_leader{$release} == 1)
  - title: Quotas that use the most of each resource
    fieldConfig: {defaults: {unit: short, min: 0}}
    targets:
      - refId: A
        legendFormat: "{{quota}}: {{resource}}"
        expr: >-
          topk by (resource) (10, max by (quota, resource) (berth_quota_used_resources{$release}))
  - title: Quota use as a share of the guarantee
    fieldConfig: {defaults: {unit: percentunit, min: 0}}
    targets:
      - refId: A
        legendFormat: "{{quota}}: {{resource}}"
        expr: >-
          topk(20, max by (quota, resource)
          (berth_quota_used_resources{$release} / (berth_quota_guarantee_resources{$release} > 0)))
  - title: Unmet guarantees, and pods reclaimed
    fieldConfig: {defaults: {unit: short, min: 0}}
    targets:
      - refId: A
        legendFormat: unmet guarantees
        expr: sum(berth_quota_unmet_resources{$release} > bool 0)
      - refId: B
        legendFormat: pods reclaimed a minute
        expr: 60 * sum(rate(berth_quota_reclaimed_pods_total{$release}[$__rate_interval]))
  - title: CPU, in cores
    fieldConfig: {defaults: {unit: short, min: 0}}
    targets:
      - refId: A
        legendFormat: "{{pod}}"
        expr: rate(process_cpu_seconds_total{$release}[$__rate_interval])
  - title: Memory
    fieldConfig: {defaults: {unit: bytes, min: 0}}
    targets:
      - refId: A
        legendFormat: "{{pod}}"
        expr: process_resident_memory_bytes{$release}
