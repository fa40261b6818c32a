# Packs as pack-gpus.yaml does, and moves running pods to make room for a waiting pod or gang, before any preemption.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
- schedulerName: default-scheduler
  plugins:
    multiPoint:
      enabled:
      - {name: Fragmentation, weight: 4}
      - {name: Defragmentation}
    score:
      disabled:
      - {name: NodeResourcesFit}
      - {name: NodeResourcesBalancedAllocation}
  pluginConfig:
  # The default spreading of a workload's replicas would outweigh the packing. Pods' own constraints still apply.
  - name: PodTopologySpread
    args: {defaultingType: List, defaultConstraints: []}
  - name: Defragmentation
    args:
      dryRun: false
      # To keep two nodes free of pods with GPUs even while nothing waits:
      # wholeNodes: 2
      # resource: nvidia.com/gpu
