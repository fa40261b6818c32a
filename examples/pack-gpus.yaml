# Fills the GPUs of one node before it starts on the next, so that whole nodes stay free for large pods and gangs.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
- schedulerName: default-scheduler
  pluginConfig:
  # The default spreading of a workload's replicas would outweigh the packing. Pods' own constraints still apply.
  - name: PodTopologySpread
    args: {defaultingType: List, defaultConstraints: []}
  - name: NodeResourcesFit
    args:
      scoringStrategy:
        type: MostAllocated
        resources:
        - {name: nvidia.com/gpu, weight: 10}
        - {name: cpu, weight: 1}
        - {name: memory, weight: 1}
