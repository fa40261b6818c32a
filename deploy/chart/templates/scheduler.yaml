apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name | quote }}
  {{- include "berth.metadata" . | nindent 2 }}
data:
  config.yaml: |
    {{- include "berth.config" . | nindent 4 }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name | quote }}
  {{- include "berth.metadata" . | nindent 2 }}
spec:
  clusterIP: None
  selector:
    {{- include "berth.labels" . | nindent 4 }}
    app.kubernetes.io/component: scheduler
  ports:
  - {name: https, port: 10259}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ .Release.Name | quote }}
  {{- include "berth.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  serviceName: {{ .Release.Name | quote }}
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      {{- include "berth.labels" . | nindent 6 }}
      app.kubernetes.io/component: scheduler
  template:
    metadata:
      labels:
        {{- include "berth.labels" . | nindent 8 }}
        app.kubernetes.io/component: scheduler
      annotations:
        checksum/config: {{ include "berth.config" . | sha256sum }}
    spec:
      serviceAccountName: {{ .Release.Name | quote }}
      {{- include "berth.pod" . | nindent 6 }}
      containers:
      - name: berth
        {{- include "berth.container" . | nindent 8 }}
        args:
        - run
        - --config=/etc/berth/config.yaml
        - --data-dir=/var/lib/berth
        - --shards={{ .Values.shardThreads }}
        - --peer-listen=[$(POD_IP)]:10260
        {{- include "berth.peerArgs" . | nindent 8 }}
        {{- if .Values.parallel }}
        - --parallel
        {{- end }}
        {{- if .Values.shards.replicas }}
        - --shard-peers={{ .Release.Name }}-shards.{{ .Release.Namespace }}.svc:10261
        {{- end }}
        {{- range .Values.extraArgs }}
        - {{ quote . }}
        {{- end }}
        env:
        - name: POD_IP
          valueFrom: {fieldRef: {fieldPath: status.podIP}}
        ports:
        - {name: https, containerPort: 10259}
        - {name: peers, containerPort: 10260}
        livenessProbe:
          httpGet: {path: /livez, port: https, scheme: HTTPS}
          timeoutSeconds: 15
          failureThreshold: 6
        readinessProbe:
          httpGet: {path: /readyz, port: https, scheme: HTTPS}
          periodSeconds: 2
        resources: {{ toJson .Values.resources }}
        volumeMounts:
        - {name: config, mountPath: /etc/berth, readOnly: true}
        - {name: peers, mountPath: /etc/berth-peers, readOnly: true}
        - {name: ledger, mountPath: /var/lib/berth}
      volumes:
      - {name: config, configMap: {name: {{ .Release.Name | quote }}}}
      - {name: peers, secret: {secretName: {{ include "berth.peerSecret" . }}, defaultMode: 288}}
  volumeClaimTemplates:
  - metadata: {name: ledger}
    spec:
      accessModes: [ReadWriteOnce]
      {{- with .Values.storage.className }}
      storageClassName: {{ quote . }}
      {{- end }}
      resources:
        requests: {storage: {{ .Values.storage.size | quote }}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ .Release.Name | quote }}
  {{- include "berth.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "berth.labels" . | nindent 6 }}
      app.kubernetes.io/component: scheduler
