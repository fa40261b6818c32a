apiVersion: v1
kind: Node
metadata: {name: node-1}
status:
  allocatable: {cpu: "8", memory: 32Gi, pods: "110"}
---
apiVersion: example.com/v1
kind: TeamQuota
metadata: {name: search}
spec: {maxPods: 3}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: indexer}
spec:
  replicas: 5
  selector:
    matchLabels: {app: indexer}
  template:
    metadata:
      labels: {app: indexer, example.com/team: search}
    spec:
      containers:
      - {name: indexer, image: indexer}
