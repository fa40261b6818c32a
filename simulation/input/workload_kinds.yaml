# Where the pod templates and counts of other projects' workloads lie. json_pattern.h describes the paths.
#
# An entry:
#   as           Job (the default), ReplicaSet or Deployment: the controller that keeps each part's pods
#   suspended    If set, there are no pods, unless Kueue is to start them
#   nameLabel    A label that the operator gives each pod, with the object's name
#   uses         Another object of the input, which paths then find under .used
#   copies       How often the parts are repeated, each time with a gang of their own
#   gang         The spec of a PodGroup, whose minMember is all pods by default; volcanoGang, of one of Volcano's
#   unread       Fields that bear on placement and are left out, which makes an object that sets one unjudged
# A part, which is skipped if it has neither a template nor resources:
#   each         A list or map; the part is made for each item, which paths find under .item
#   name         Ends the name of the part's workload; by default the item's name or key
#   count        Factors of the number of pods, from which `minus` is taken; `least` has those of a lower bound
#   resources    Those of the first container; with sparkMemory, it requests the item's heap and overhead
#   labels, podSpec   Merged into the template
#   spec         Further fields for the controller
workloads:
- kind: CronJob
  suspended: .spec.suspend
  parts:
  - template: .spec.jobTemplate.spec.template
    count: [.spec.jobTemplate.spec.parallelism]
    spec:
      backoffLimit: .spec.jobTemplate.spec.backoffLimit
      podFailurePolicy: .spec.jobTemplate.spec.podFailurePolicy
      podReplacementPolicy: .spec.jobTemplate.spec.podReplacementPolicy

- kind: Rollout.argoproj.io
  as: Deployment
  parts:
  - template: .spec.template
    count: [.spec.replicas]
    spec:
      selector: .spec.selector
      # A blue-green rollout needs room for both versions.
      strategy:
        rollingUpdate:
          maxSurge: .spec.strategy.canary.maxSurge | .spec.strategy.blueGreen ? 100% | 25%
          maxUnavailable: .spec.strategy.canary.maxUnavailable | .spec.strategy.blueGreen ? 0 | 25%

- kind: JobSet.jobset.x-k8s.io
  suspended: .spec.suspend
  nameLabel: jobset.sigs.k8s.io/jobset-name
  gang: {}
  parts:
  - each: .spec.replicatedJobs
    template: .item.template.spec.template
    count: [.item.replicas, .item.template.spec.parallelism]
    spec:
      backoffLimit: .spec.failurePolicy.maxRestarts ? 1000000 | .item.template.spec.backoffLimit
      podFailurePolicy: .item.template.spec.podFailurePolicy

- kind: LeaderWorkerSet.leaderworkerset.x-k8s.io
  as: ReplicaSet
  nameLabel: leaderworkerset.sigs.k8s.io/name
  copies: .spec.replicas
  gang: {}
  parts:
  - name: leader
    template: .spec.leaderWorkerTemplate.leaderTemplate | .spec.leaderWorkerTemplate.workerTemplate
  - name: worker
    template: .spec.leaderWorkerTemplate.workerTemplate
    count: [.spec.leaderWorkerTemplate.size]
    minus: 1

- kind: PyTorchJob.kubeflow.org
  suspended: .spec.runPolicy.suspend
  nameLabel: training.kubeflow.org/job-name
  gang: {minMember: .spec.runPolicy.schedulingPolicy.minAvailable}
  parts:
  - each: .spec.pytorchReplicaSpecs
    template: .item.template
    count: [.item.replicas]
    spec: {backoffLimit: .spec.runPolicy.backoffLimit | 1000000}

- kind: TFJob.kubeflow.org
  suspended: .spec.runPolicy.suspend
  nameLabel: training.kubeflow.org/job-name
  gang: {minMember: .spec.runPolicy.schedulingPolicy.minAvailable}
  parts:
  - each: .spec.tfReplicaSpecs
    template: .item.template
    count: [.item.replicas]
    spec: {backoffLimit: .spec.runPolicy.backoffLimit | 1000000}

- kind: MPIJob.kubeflow.org
  suspended: .spec.runPolicy.suspend
  nameLabel: training.kubeflow.org/job-name
  gang: {minMember: .spec.runPolicy.schedulingPolicy.minAvailable}
  parts:
  - each: .spec.mpiReplicaSpecs
    template: .item.template
    count: [.item.replicas]
    spec: {backoffLimit: .spec.runPolicy.backoffLimit}

- kind: TrainJob.trainer.kubeflow.org
  suspended: .spec.suspend
  nameLabel: jobset.sigs.k8s.io/jobset-name
  uses: {kind: .spec.runtimeRef.kind | ClusterTrainingRuntime, name: .spec.runtimeRef.name}
  gang: {}
  parts:
  - name: launcher
    template: .used.spec.template.spec.replicatedJobs.launcher.template.spec.template
  - name: node
    template: .used.spec.template.spec.replicatedJobs.node.template.spec.template
    count: [.spec.trainer.numNodes | .used.spec.mlPolicy.numNodes]
    resources: .spec.trainer.resourcesPerNode
    spec: {backoffLimit: .used.spec.template.spec.replicatedJobs.node.template.spec.backoffLimit}
  unread: [.spec.podTemplateOverrides, .spec.podSpecOverrides, .spec.runtimePatches]

- kind: RayCluster.ray.io
  as: ReplicaSet
  suspended: .spec.suspend
  nameLabel: ray.io/cluster
  gang: {}
  parts:
  - name: head
    template: .spec.headGroupSpec.template
  - each: .spec.workerGroupSpecs
    name: .item.groupName
    template: .item.template
    count: [.item.replicas | .item.minReplicas | 0, .item.numOfHosts]
    least: [.item.minReplicas | 0, .item.numOfHosts]

- kind: Job.batch.volcano.sh
  nameLabel: volcano.sh/job-name
  volcanoGang: {minMember: .spec.minAvailable, queue: .spec.queue}
  parts:
  - each: .spec.tasks
    template: .item.template
    count: [.item.replicas | 0]
    podSpec: {priorityClassName: .item.template.spec.priorityClassName | .spec.priorityClassName}
    spec: {backoffLimit: 1000000}

- kind: SparkApplication.sparkoperator.k8s.io
  suspended: .spec.suspend
  nameLabel: sparkoperator.k8s.io/app-name
  parts:
  - each: {driver: .spec.driver, executor: .spec.executor}
    template: .item.template
    count: [.item.instances]
    labels: .item.labels
    sparkMemory: true
    resources:
      requests: {cpu: .item.coreRequest | .item.cores | 1}
      limits: {.item.gpu.name: .item.gpu.quantity}
    podSpec:
      nodeSelector: .item.nodeSelector | .spec.nodeSelector
      tolerations: .item.tolerations
      affinity: .item.affinity
      priorityClassName: .item.priorityClassName
      initContainers: .item.initContainers
    spec: {backoffLimit: 1000000}
  unread: [.spec.dynamicAllocation.enabled, .spec.driver.sidecars, .spec.executor.sidecars]

# Kinds, and whole API groups, that make no pods.
withoutPods:
- admissionregistration.k8s.io
- apiextensions.k8s.io
- apiregistration.k8s.io
- certificates.k8s.io
- coordination.k8s.io
- discovery.k8s.io
- flowcontrol.apiserver.k8s.io
- networking.k8s.io
- node.k8s.io
- rbac.authorization.k8s.io
- resource.k8s.io
- scheduling.k8s.io
- snapshot.storage.k8s.io
- storage.k8s.io
- berth.scheduling
- cert-manager.io
- cilium.io
- external-secrets.io
- kueue.x-k8s.io
- networking.istio.io
- scheduling.sigs.x-k8s.io
- scheduling.volcano.sh
- scheduling.x-k8s.io
- secrets-store.csi.x-k8s.io
- security.istio.io
- traefik.io
- AnalysisTemplate.argoproj.io
- ClusterTrainingRuntime.trainer.kubeflow.org
- GRPCRoute.gateway.networking.k8s.io
- HTTPRoute.gateway.networking.k8s.io
- PodMonitor.monitoring.coreos.com
- PrometheusRule.monitoring.coreos.com
- ReferenceGrant.gateway.networking.k8s.io
- Route.route.openshift.io
- SealedSecret.bitnami.com
- ServiceMonitor.monitoring.coreos.com
- TrainingRuntime.trainer.kubeflow.org
