# Places each pod where it wastes the least of the GPUs that the cluster's pods could use. It moves no pod.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
- schedulerName: default-scheduler
  plugins:
    multiPoint:
      enabled:
      - {name: Fragmentation, weight: 4}
    score:
      disabled:
      - {name: NodeResourcesFit}
      - {name: NodeResourcesBalancedAllocation}
  pluginConfig:
  # The default spreading of a workload's replicas would outweigh the packing. Pods' own constraints still apply.
  - name: PodTopologySpread
    args: {defaultingType: List, defaultConstraints: []}
