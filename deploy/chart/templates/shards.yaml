{{- if and .Values.shards.replicas (not .Values.shadow) }}
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-shards
  {{- include "berth.metadata" . | nindent 2 }}
spec:
  clusterIP: None
  selector:
    {{- include "berth.labels" . | nindent 4 }}
    app.kubernetes.io/component: shard
  ports:
  - {name: shard, port: 10261}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}-shards
  {{- include "berth.metadata" . | nindent 2 }}
  {{- with .Values.annotations }}
  annotations:
    {{- include "berth.texts" . | trim | nindent 4 }}
  {{- end }}
spec:
  replicas: {{ .Values.shards.replicas }}
  selector:
    matchLabels:
      {{- include "berth.labels" . | nindent 6 }}
      app.kubernetes.io/component: shard
  template:
    metadata:
      labels:
        {{- include "berth.labels" . | nindent 8 }}
        app.kubernetes.io/component: shard
        {{- include "berth.texts" .Values.podLabels | trim | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- include "berth.texts" . | trim | nindent 8 }}
      {{- end }}
    spec:
      automountServiceAccountToken: false
      {{- include "berth.pod" (list . "shard") | nindent 6 }}
      containers:
      - name: shard
        {{- include "berth.container" . | nindent 8 }}
        args:
        - shard
        - --listen=[$(POD_IP)]:10261
        {{- include "berth.peerArgs" . | nindent 8 }}
        env:
        - name: POD_IP
          valueFrom: {fieldRef: {fieldPath: status.podIP}}
        ports:
        - {name: shard, containerPort: 10261}
        readinessProbe:
          tcpSocket: {port: shard}
        resources: {{ toJson .Values.shards.resources }}
        volumeMounts:
        - {name: peers, mountPath: /etc/berth-peers, readOnly: true}
      volumes:
      - {name: peers, secret: {secretName: {{ include "berth.peerSecret" . }}, defaultMode: 288}}
{{- end }}
