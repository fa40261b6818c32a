# Three web replicas on on-demand, the rest on spot.
apiVersion: scheduling.sigs.x-k8s.io/v1alpha1
kind: ResourcePolicy
metadata:
  name: web
  namespace: shop
spec:
  podSelector:
    matchLabels: {app: web}
  matchLabelKeys: [pod-template-hash]
  units:
  - name: on-demand
    priority: 10
    maxCount: 3
    nodeSelector:
      matchLabels: {pool: on-demand}
  - name: spot
    priority: 5
    nodeSelector:
      matchLabels: {pool: spot}
