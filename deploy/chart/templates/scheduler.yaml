{{- range include "berth.warnings" . | splitList "\n" | compact }}
# {{ . }}
{{- end }}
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
