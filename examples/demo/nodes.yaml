# Two on-demand and four spot nodes, in two zones.
apiVersion: v1
kind: List
items:
- apiVersion: v1
  kind: Node
  metadata:
    name: on-demand-a
    labels: {kubernetes.io/hostname: on-demand-a, pool: on-demand, topology.kubernetes.io/zone: a}
  status: &small
    allocatable: {cpu: "4", memory: 16Gi, pods: "110"}
- apiVersion: v1
  kind: Node
  metadata:
    name: on-demand-b
    labels: {kubernetes.io/hostname: on-demand-b, pool: on-demand, topology.kubernetes.io/zone: b}
  status: *small
- apiVersion: v1
  kind: Node
  metadata:
    name: spot-a1
    labels: {kubernetes.io/hostname: spot-a1, pool: spot, topology.kubernetes.io/zone: a}
  status: &large
    allocatable: {cpu: "8", memory: 32Gi, pods: "110"}
- apiVersion: v1
  kind: Node
  metadata:
    name: spot-a2
    labels: {kubernetes.io/hostname: spot-a2, pool: spot, topology.kubernetes.io/zone: a}
  status: *large
- apiVersion: v1
  kind: Node
  metadata:
    name: spot-b1
    labels: {kubernetes.io/hostname: spot-b1, pool: spot, topology.kubernetes.io/zone: b}
  status: *large
- apiVersion: v1
  kind: Node
  metadata:
    name: spot-b2
    labels: {kubernetes.io/hostname: spot-b2, pool: spot, topology.kubernetes.io/zone: b}
  status: *large
