{{- define "berth.leaseName" -}}{{ .Values.lease.name | default .Release.Name }}{{- end }}
{{- define "berth.leaseNamespace" -}}{{ .Values.lease.namespace | default .Release.Namespace }}{{- end }}
{{- define "berth.peerSecret" -}}{{ .Values.peerTLS.existingSecret | default (printf "%s-peers" .Release.Name) }}{{- end }}

{{- define "berth.labels" -}}
app.kubernetes.io/name: berth
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "berth.metadata" -}}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "berth.labels" . | nindent 2 }}
{{- end }}

{{- define "berth.subjects" -}}
subjects:
- {kind: ServiceAccount, name: {{ .Release.Name | quote }}, namespace: {{ .Release.Namespace | quote }}}
{{- end }}

{{- define "berth.pod" -}}
priorityClassName: {{ .Values.priorityClassName | quote }}
imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
nodeSelector: {{ toJson .Values.nodeSelector }}
tolerations: {{ toJson .Values.tolerations }}
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
topologySpreadConstraints:
- maxSkew: 1
  topologyKey: kubernetes.io/hostname
  whenUnsatisfiable: ScheduleAnyway
  matchLabelKeys: [app.kubernetes.io/component]
  labelSelector:
    matchLabels:
      {{- include "berth.labels" . | nindent 6 }}
{{- end }}

{{- define "berth.container" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion | toString) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{- define "berth.peerArgs" -}}
- --peer-cert=/etc/berth-peers/tls.crt
- --peer-key=/etc/berth-peers/tls.key
- --peer-ca=/etc/berth-peers/ca.crt
{{- end }}

{{- define "berth.config" -}}
{{- $profile := dict "schedulerName" .Values.schedulerName }}
{{- if .Values.criticalPodGuarantee }}
{{- $_ := set $profile "plugins" (dict "multiPoint" (dict "enabled" (list (dict "name" "CriticalPodGuarantee")))) }}
{{- end }}
{{- $election := dict "resourceName" (include "berth.leaseName" .) "resourceNamespace" (include "berth.leaseNamespace" .) }}
{{- $config := dict "apiVersion" "kubescheduler.config.k8s.io/v1" "kind" "KubeSchedulerConfiguration" "leaderElection" $election "profiles" (list $profile) }}
{{- toYaml (mergeOverwrite $config .Values.config) }}
{{- end }}
