{{- if (.Values.serviceMonitor).enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ .Release.Name | quote }}
  {{- include "berth.metadata" . | nindent 2 }}
    {{- include "berth.texts" .Values.serviceMonitor.labels | trim | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "berth.labels" . | nindent 6 }}
  endpoints:
  - port: https
    scheme: https
    interval: {{ .Values.serviceMonitor.interval | default "30s" | quote }}
    {{- with .Values.serviceMonitor.authorization }}
    authorization: {{ toJson . }}
    {{- else }}
    bearerTokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token
    {{- end }}
    tlsConfig: {{ .Values.serviceMonitor.tlsConfig | default (dict "insecureSkipVerify" true) | toJson }}
{{- end }}
