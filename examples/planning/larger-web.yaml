# The web Deployment of examples/demo, with larger pods and two more of them.
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: shop}
spec:
  replicas: 12
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
      - name: web
        image: web:2
        resources:
          requests: {cpu: "3", memory: 2Gi}
