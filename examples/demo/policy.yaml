# Three web replicas on on-demand, the rest on spot. While spot is gone, on-demand takes up to eight.
apiVersion: scheduling.sigs.x-k8s.io/v1alpha1
kind: ResourcePolicy
metadata:
  name: web
  namespace: shop
spec:
  podSelector:
    matchLabels: {app: web}
  rebalance: {maxUnavailable: 1, minAge: 10m}
  units:
  - name: on-demand
    priority: 10
    maxCount: 3
    overflow: {after: 2m, maxCount: 8}
    nodeSelector:
      matchLabels: {pool: on-demand}
  - name: spot
    priority: 5
    nodeSelector:
      matchLabels: {pool: spot}
