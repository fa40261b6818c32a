{{- if not .Values.peerTLS.existingSecret }}
{{- $existing := lookup "v1" "Secret" .Release.Namespace (include "berth.peerSecret" .) }}
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata:
  name: {{ include "berth.peerSecret" . }}
  {{- include "berth.metadata" . | nindent 2 }}
data:
  {{- if $existing }}
  {{- toYaml $existing.data | nindent 2 }}
  {{- else }}
  {{- $authority := genCA "berth-peers" 3650 }}
  {{- $peer := genSignedCert "berth-peer" nil nil 3650 $authority }}
  ca.crt: {{ b64enc $authority.Cert }}
  tls.crt: {{ b64enc $peer.Cert }}
  tls.key: {{ b64enc $peer.Key }}
  {{- end }}
{{- end }}
