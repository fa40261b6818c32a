# Packs as pack-gpus.yaml does, and empties nodes so that an autoscaler can remove them.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
- schedulerName: default-scheduler
  plugins:
    multiPoint:
      enabled:
      - {name: Fragmentation, weight: 4}
      - {name: Consolidation}
    score:
      disabled:
      - {name: NodeResourcesFit}
      - {name: NodeResourcesBalancedAllocation}
  pluginConfig:
  # The default spreading of a workload's replicas would outweigh the packing. Pods' own constraints still apply.
  - name: PodTopologySpread
    args: {defaultingType: List, defaultConstraints: []}
  - name: Consolidation
    args:
      dryRun: false
      # To empty the dearest nodes first, by their instance type:
      # prices: {small: 0.1, large: 0.4}
      # To keep room for the pods of any one zone:
      # keepRoomForLossOf: topology.kubernetes.io/zone
