# A configuration for Koordinator's scheduler, converted for Berth. It has a new schedulerName.
# leaderElection, clientConnection and the plugins that Berth lacks have been removed.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - schedulerName: berth
    plugins:
      multiPoint:
        enabled:
          - name: Coscheduling
          - name: ElasticQuota
          - name: LoadAwareScheduling
          - name: Reservation
            weight: 5000 # Without a weight, other scores could draw owners away from it.
    pluginConfig:
      - name: Coscheduling
        args:
          enablePreemption: false # Koordinator's default
      - name: ElasticQuota
        args:
          quotaGroupNamespace: koordinator-system # `berth check` notes that this has no effect.
      - name: LoadAwareScheduling
        args:
          source: NodeMetric # Keep running the components that write these reports.
          usageThresholds: {cpu: 65, memory: 95}
