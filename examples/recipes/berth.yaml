# The default profile with the two plugins beside this file.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
- plugins:
    multiPoint:
      enabled:
      - {name: Cheapest, weight: 2}
      - {name: NearData, weight: 5}
---
apiVersion: scheduler.berth/v1
kind: BerthConfiguration
pluginSources: [prices.py, locality.py]
