{{- $namespace := include "berth.capacityNamespace" . }}
{{- if and $namespace (not .Values.shadow) }}
{{- if eq $namespace .Release.Namespace }}
{{- fail "capacityRequests.namespace must not be Berth's own: whoever creates Jobs there can use its service accounts" }}
{{- end }}
{{- if .Values.capacityRequests.createNamespace }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ $namespace | quote }}
---
{{- end }}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ .Release.Name }}-placeholders
  namespace: {{ $namespace | quote }}
rules:
- {apiGroups: [batch], resources: [jobs], verbs: [create, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ .Release.Name }}-placeholders
  namespace: {{ $namespace | quote }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ .Release.Name }}-placeholders}
{{ include "berth.subjects" . }}
{{- end }}
