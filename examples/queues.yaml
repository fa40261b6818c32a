# Two teams share 16 GPUs. Research has borrowed all of them, and serving now wants some back.
apiVersion: berth.scheduling/v1alpha1
kind: Queue
metadata: {name: research}
spec:
  namespaces: [research]
  guaranteed: {nvidia.com/gpu: 6}
---
apiVersion: berth.scheduling/v1alpha1
kind: Queue
metadata: {name: serving}
spec:
  namespaces: [serving]
  guaranteed: {nvidia.com/gpu: 10}
  limit: {nvidia.com/gpu: 12}
---
apiVersion: v1
kind: List
items:
- {apiVersion: v1, kind: Node, metadata: {name: gpu-1}, status: {allocatable: {cpu: 64, memory: 256Gi, pods: 110, nvidia.com/gpu: 8}}}
- {apiVersion: v1, kind: Node, metadata: {name: gpu-2}, status: {allocatable: {cpu: 64, memory: 256Gi, pods: 110, nvidia.com/gpu: 8}}}
- apiVersion: v1
  kind: Pod
  metadata: {name: train-1, namespace: research}
  spec: {nodeName: gpu-1, containers: &four [{name: main, image: pause, resources: {limits: {nvidia.com/gpu: 4}}}]}
- {apiVersion: v1, kind: Pod, metadata: {name: train-2, namespace: research}, spec: {nodeName: gpu-1, containers: *four}}
- {apiVersion: v1, kind: Pod, metadata: {name: train-3, namespace: research}, spec: {nodeName: gpu-2, containers: *four}}
- {apiVersion: v1, kind: Pod, metadata: {name: train-4, namespace: research}, spec: {nodeName: gpu-2, containers: *four}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: model, namespace: serving}
spec:
  replicas: 3
  selector: {matchLabels: {app: model}}
  template:
    metadata: {labels: {app: model}}
    spec:
      containers: [{name: main, image: pause, resources: {limits: {nvidia.com/gpu: 2}}}]
