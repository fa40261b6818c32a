image:
  # Build it with `make image`, and push it to your own registry.
  repository: berth
  tag: ""  # The chart's appVersion by default.
  pullPolicy: IfNotPresent
  pullSecrets: []

# Pods opt in with this spec.schedulerName.
schedulerName: berth
# Run one replica that writes nothing and only judges the pods that other schedulers bind.
shadow: false
replicas: 2
# Let every replica decide, not only the leader. This pays only with slow plugins or extenders.
parallel: false
shardThreads: 1
# Adds that plugin to the profile called schedulerName, unless the profile turns preemption off.
criticalPodGuarantee: true
extraArgs: []

# Berth's own Lease, named after the release. To replace kube-scheduler, use its Lease (kube-scheduler in
# kube-system) and the schedulerName default-scheduler.
lease:
  name: ""
  namespace: ""

# Placeholder pods ask an autoscaler for the nodes that a ResourcePolicy's pods wait for. Berth may create Jobs in
# their namespace, so keep nothing else in it.
capacityRequests:
  enabled: true
  # RELEASE-capacity by default.
  namespace: ""
  createNamespace: true

# The text of a KubeSchedulerConfiguration to start from: --set-file configFile=FILE. Its kubeconfig is not used.
configFile: ""
# Merged into the KubeSchedulerConfiguration. A profile without a name is called schedulerName.
config: {}

# Shard processes; with none, each replica keeps its shards in threads.
shards:
  replicas: 0
  resources:
    requests: {cpu: 500m, memory: 256Mi}

# Each replica's ledger. Kubernetes does not let these change on a StatefulSet that exists: delete it with
# --cascade=orphan before such an upgrade.
storage:
  size: 1Gi
  className: ""
  # Needs no StorageClass. A new pod then starts with an empty ledger, and copies the leader's.
  emptyDir: false

# A Secret with tls.crt, tls.key and ca.crt for the traffic between Berth's processes. By default the chart makes one,
# with an authority of its own, and keeps it across upgrades.
peerTLS:
  existingSecret: ""

# Gives Berth's Lease and other requests the API server priorities that kube-scheduler's have.
flowSchemas:
  enabled: true

networkPolicy:
  enabled: true

# These two need the Prometheus Operator's CRDs. Their labels are those by which your Prometheus selects them.
prometheusRule:
  enabled: false
  labels: {}
serviceMonitor:
  enabled: false
  labels: {}
  interval: 30s
  # By default Prometheus shows its service account's token, which must be allowed to get /metrics.
  authorization: {}
  # By default Berth's certificate is not verified, since it is self-signed unless extraArgs gives --tls-cert-file.
  tlsConfig: {}

# A ConfigMap with dashboard.json, for Grafana's sidecar.
dashboard:
  enabled: false
  labels: {}  # grafana_dashboard: "1" by default.

resources:
  requests: {cpu: "1", memory: 512Mi}
priorityClassName: system-cluster-critical
nodeSelector: {}
tolerations: []
affinity: {}
# Keeps replicas in different zones: preferred, required or none. They prefer different nodes in any case.
zoneSpread: preferred

# Once Berth is the only scheduler, it cannot place its own first pod. Either name another scheduler for Berth's pods,
podSchedulerName: ""
# or name nodes: each then runs one replica that needs no scheduler, with its ledger in an emptyDir.
pinnedNodes: []

annotations: {}  # Of the StatefulSet and the shards' Deployment.
podAnnotations: {}
podLabels: {}
# For the scheduler's container, such as an extender's or the endpoints' certificates.
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
