{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ .Release.Name | quote }}
  {{- include "berth.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "berth.labels" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
  # Health and metrics check their callers themselves.
  - ports: [{port: 10259}]
  - ports: [{port: 10260}, {port: 10261}]
    from:
    - podSelector:
        matchLabels:
          {{- include "berth.labels" . | nindent 10 }}
{{- end }}
