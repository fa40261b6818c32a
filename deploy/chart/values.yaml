image:
  # Build it from the Dockerfile and push it to your own registry.
  repository: berth
  tag: ""  # The chart's appVersion by default.
  pullPolicy: IfNotPresent
  pullSecrets: []

# Pods opt in with this spec.schedulerName.
schedulerName: berth
replicas: 2
parallel: false
shardThreads: 1
criticalPodGuarantee: true
extraArgs: []

# Berth's own Lease, named after the release. To replace kube-scheduler, use its Lease (kube-scheduler in
# kube-system) and the schedulerName default-scheduler.
lease:
  name: ""
  namespace: ""

# Merged into the KubeSchedulerConfiguration. `profiles` here replaces the generated profile.
config:
  clientConnection: {qps: 1000, burst: 1000}

# Shard processes; with none, each replica keeps its shards in threads.
shards:
  replicas: 0
  resources:
    requests: {cpu: 500m, memory: 256Mi}

storage:
  size: 1Gi
  className: ""

# A Secret with tls.crt, tls.key and ca.crt for the traffic between Berth's processes. By default the chart makes one,
# with an authority of its own, and keeps it across upgrades.
peerTLS:
  existingSecret: ""

networkPolicy:
  enabled: true

# Needs the Prometheus Operator's CRDs.
prometheusRule:
  enabled: false

resources:
  requests: {cpu: "1", memory: 512Mi}
priorityClassName: system-cluster-critical
nodeSelector: {}
tolerations: []
