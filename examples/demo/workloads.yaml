apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: shop}
spec:
  replicas: 10
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
      - name: web
        image: web:1
        resources:
          requests: {cpu: 1500m, memory: 2Gi}
---
# One replica in each zone.
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db, namespace: shop}
spec:
  replicas: 2
  selector:
    matchLabels: {app: db}
  template:
    metadata:
      labels: {app: db}
    spec:
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
          - topologyKey: topology.kubernetes.io/zone
            labelSelector:
              matchLabels: {app: db}
      containers:
      - name: db
        image: db:1
        resources:
          requests: {cpu: "2", memory: 12Gi}
---
# Too large for what is left: try `berth explain shop/report -f examples/demo`.
apiVersion: v1
kind: Pod
metadata: {name: report, namespace: shop}
spec:
  containers:
  - name: report
    image: report:1
    resources:
      requests: {cpu: "10", memory: 8Gi}
