{{- if (.Values.dashboard).enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-dashboard
  {{- include "berth.metadata" . | nindent 2 }}
    {{- include "berth.texts" (.Values.dashboard.labels | default (dict "grafana_dashboard" "1")) | trim | nindent 4 }}
data:
  berth.json: |
    {{- .Files.Get "dashboard.json" | nindent 4 }}
{{- end }}
