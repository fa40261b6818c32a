# What Berth needs beyond kube-scheduler's own roles when it runs with kube-scheduler's credentials.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-resource-policies
rules:
- {apiGroups: [scheduling.sigs.x-k8s.io], resources: [resourcepolicies, clusterresourcepolicies], verbs: [list, watch]}
- apiGroups: [scheduling.sigs.x-k8s.io]
  resources: [resourcepolicies/status, clusterresourcepolicies/status]
  verbs: [patch]
- apiGroups: [scheduling.x-k8s.io, scheduling.volcano.sh, scheduling.k8s.io]
  resources: [podgroups]
  verbs: [list, watch]
- apiGroups: [scheduling.x-k8s.io, scheduling.volcano.sh, scheduling.k8s.io]
  resources: [podgroups/status]
  verbs: [patch]
- {apiGroups: [scheduling.volcano.sh], resources: [podgroups], verbs: [patch]}
- {apiGroups: [berth.scheduling, scheduling.volcano.sh], resources: [queues], verbs: [list, watch]}
- {apiGroups: [scheduling.x-k8s.io], resources: [elasticquotas], verbs: [list, watch]}
- {apiGroups: [kueue.x-k8s.io], resources: [localqueues], verbs: [list, watch]}
- {apiGroups: [berth.scheduling, scheduling.volcano.sh], resources: [queues/status], verbs: [patch]}
- {apiGroups: [scheduling.x-k8s.io], resources: [elasticquotas/status], verbs: [patch]}
- {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [list, watch]}
- {apiGroups: [batch], resources: [jobs], verbs: [list, watch]}
- {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: berth-resource-policies
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: berth-resource-policies}
subjects:
- {apiGroup: rbac.authorization.k8s.io, kind: User, name: "system:kube-scheduler"}
