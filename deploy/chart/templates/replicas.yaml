{{- /* One StatefulSet for all replicas or, with pinnedNodes, one for each node. A second shadow would only count twice. */}}
{{- $nodes := .Values.pinnedNodes | default (list "") }}
{{- range $index, $node := ternary (list (first $nodes)) $nodes (not (empty .Values.shadow)) }}
{{- with $ }}
{{- $component := list . "scheduler" }}
{{- /* A claim that waits for its first consumer is never bound for a pod that bypasses the scheduler. */}}
{{- $emptyDir := or .Values.storage.emptyDir $node }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ ternary .Release.Name (printf "%s-pinned-%d" .Release.Name $index) (empty $node) | quote }}
  {{- include "berth.metadata" . | nindent 2 }}
  {{- with .Values.annotations }}
  annotations:
    {{- include "berth.texts" . | trim | nindent 4 }}
  {{- end }}
spec:
  replicas: {{ ternary .Values.replicas (min 1 .Values.replicas) (empty (or $node .Values.shadow)) }}
  serviceName: {{ .Release.Name | quote }}
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      {{- include "berth.selector" $component | nindent 6 }}
      {{- if $node }}
      berth.scheduling/pinned: {{ quote $index }}
      {{- end }}
  template:
    metadata:
      labels:
        {{- include "berth.selector" $component | nindent 8 }}
        {{- if $node }}
        berth.scheduling/pinned: {{ quote $index }}
        {{- end }}
        {{- include "berth.texts" .Values.podLabels | trim | nindent 8 }}
      annotations:
        checksum/config: {{ include "berth.config" . | sha256sum }}
        {{- include "berth.texts" .Values.podAnnotations | trim | nindent 8 }}
    spec:
      serviceAccountName: {{ .Release.Name | quote }}
      {{- with $node }}
      nodeName: {{ quote . }}
      {{- end }}
      {{- include "berth.pod" $component | nindent 6 }}
      containers:
      - name: berth
        {{- include "berth.container" . | nindent 8 }}
        args:
        - run
        - --config=/etc/berth/config.yaml
        {{- if .Values.shadow }}
        - --shadow
        {{- else }}
        - --data-dir=/var/lib/berth
        - --shards={{ .Values.shardThreads }}
        - --peer-listen=[$(POD_IP)]:10260
        {{- include "berth.peerArgs" . | nindent 8 }}
        {{- with include "berth.capacityNamespace" $ }}
        - {{ printf "--capacity-namespace=%s" . | quote }}
        {{- end }}
        {{- if .Values.parallel }}
        - --parallel
        {{- end }}
        {{- if .Values.shards.replicas }}
        - --shard-peers={{ .Release.Name }}-shards.{{ .Release.Namespace }}.svc:10261
        {{- end }}
        {{- end }}
        {{- range .Values.extraArgs }}
        - {{ quote . }}
        {{- end }}
        env:
        - name: POD_IP
          valueFrom: {fieldRef: {fieldPath: status.podIP}}
        {{- range .Values.extraEnv }}
        - {{ toJson . }}
        {{- end }}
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
        {{- range .Values.extraVolumeMounts }}
        - {{ toJson . }}
        {{- end }}
      volumes:
      - {name: config, configMap: {name: {{ .Release.Name | quote }}}}
      - {name: peers, secret: {secretName: {{ include "berth.peerSecret" . }}, defaultMode: 288}}
      {{- if $emptyDir }}
      - {name: ledger, emptyDir: {}}
      {{- end }}
      {{- range .Values.extraVolumes }}
      - {{ toJson . }}
      {{- end }}
  {{- if not $emptyDir }}
  volumeClaimTemplates:
  - metadata: {name: ledger}
    spec:
      accessModes: [ReadWriteOnce]
      {{- with .Values.storage.className }}
      storageClassName: {{ quote . }}
      {{- end }}
      resources:
        requests: {storage: {{ .Values.storage.size | quote }}}
  {{- end }}
{{- end }}
{{- end }}
