# One node with three GPUs on two NUMA nodes, and two pods that each want a pair from one NUMA node. One pod fits.
apiVersion: v1
kind: Node
metadata: {name: gpu-node}
status:
  allocatable: {cpu: "32", memory: 128Gi, pods: "110"}
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: gpu.example.com}
spec:
  selectors:
  - cel: {expression: device.driver == "gpu.example.com"}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: gpu-node-gpus}
spec:
  driver: gpu.example.com
  nodeName: gpu-node
  pool: {name: gpu-node, generation: 1, resourceSliceCount: 1}
  devices:
  - {name: gpu-0, attributes: {numa: {int: 0}}, capacity: {memory: {value: 80Gi}}}
  - {name: gpu-1, attributes: {numa: {int: 1}}, capacity: {memory: {value: 80Gi}}}
  - {name: gpu-2, attributes: {numa: {int: 1}}, capacity: {memory: {value: 80Gi}}}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: gpu-pair}
spec:
  spec:
    devices:
      requests:
      - name: gpus
        exactly:
          deviceClassName: gpu.example.com
          count: 2
          selectors:
          - cel:
              expression: device.capacity["gpu.example.com"].memory.compareTo(quantity("40Gi")) >= 0
      constraints:
      - matchAttribute: gpu.example.com/numa
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: train}
spec:
  replicas: 2
  selector:
    matchLabels: {app: train}
  template:
    metadata:
      labels: {app: train}
    spec:
      resourceClaims:
      - {name: gpus, resourceClaimTemplateName: gpu-pair}
      containers:
      - name: main
        image: train:1
        resources:
          requests: {cpu: "4", memory: 16Gi}
          claims: [{name: gpus}]
