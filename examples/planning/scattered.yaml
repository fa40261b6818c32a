# Three nodes with prices, and one small pod on each.
apiVersion: v1
kind: List
items:
- apiVersion: v1
  kind: Node
  metadata: {name: a, labels: {berth.scheduling/price: "0.4"}}
  status: &room
    allocatable: {cpu: "4", memory: 16Gi, pods: "110"}
- {apiVersion: v1, kind: Node, metadata: {name: b, labels: {berth.scheduling/price: "0.1"}}, status: *room}
- {apiVersion: v1, kind: Node, metadata: {name: c, labels: {berth.scheduling/price: "0.4"}}, status: *room}
- apiVersion: apps/v1
  kind: StatefulSet
  metadata: {name: web, uid: web}
  spec:
    replicas: 3
    selector: {matchLabels: &labels {app: web}}
    template:
      metadata: {labels: *labels}
      spec:
        containers: &containers [{name: main, image: web, resources: {requests: {cpu: "1"}}}]
- apiVersion: v1
  kind: Pod
  metadata:
    name: web-0
    labels: *labels
    ownerReferences: &owners [{apiVersion: apps/v1, kind: StatefulSet, name: web, uid: web, controller: true}]
  spec: {nodeName: a, containers: *containers}
- apiVersion: v1
  kind: Pod
  metadata: {name: web-1, labels: *labels, ownerReferences: *owners}
  spec: {nodeName: b, containers: *containers}
- apiVersion: v1
  kind: Pod
  metadata: {name: web-2, labels: *labels, ownerReferences: *owners}
  spec: {nodeName: c, containers: *containers}
