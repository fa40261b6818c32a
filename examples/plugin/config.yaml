apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
- plugins:
    multiPoint:
      enabled:
      - {name: Racks, weight: 5}
  pluginConfig:
  - name: Racks
    args: {gangSize: 2}
