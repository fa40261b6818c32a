{{/* Values that a later chart added may be absent after `helm upgrade --reuse-values`, so read them as (.Values.a).b. */}}

{{/* The user's part of the KubeSchedulerConfiguration, as YAML: configFile, with config merged into it. */}}
{{- define "berth.given" -}}
{{- $file := .Values.configFile | default "" | fromYaml }}
{{- if and .Values.configFile (ne (toString $file.kind) "KubeSchedulerConfiguration") }}
  {{- fail (printf "configFile must be the text of a KubeSchedulerConfiguration; give it with --set-file. %s" ($file.Error | default "")) }}
{{- end }}
{{- $_ := unset ($file.clientConnection | default dict) "kubeconfig" }}
{{- range $file.profiles }}
  {{- $_ = set . "schedulerName" (.schedulerName | default "default-scheduler") }}
{{- end }}
{{- toYaml (mergeOverwrite $file (deepCopy (.Values.config | default dict))) }}
{{- end }}

{{- define "berth.leaseName" -}}
{{ ((include "berth.given" . | fromYaml).leaderElection).resourceName | default .Values.lease.name | default .Release.Name }}
{{- end }}
{{- define "berth.leaseNamespace" -}}
{{ ((include "berth.given" . | fromYaml).leaderElection).resourceNamespace | default .Values.lease.namespace | default .Release.Namespace }}
{{- end }}
{{- define "berth.lease" -}}{{ include "berth.leaseNamespace" . }}/{{ include "berth.leaseName" . }}{{- end }}
{{- define "berth.capacityNamespace" -}}
{{- $given := .Values.capacityRequests | default dict }}
{{- if ne (toString $given.enabled) "false" }}
{{- $given.namespace | default (and $given.enabled (printf "%s-capacity" .Release.Name)) | default "" }}
{{- end }}
{{- end }}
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

{{/* This and the next two take a list: the chart's context, and the component ("scheduler" or "shard"). */}}
{{- define "berth.selector" -}}
{{ include "berth.labels" (first .) }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "berth.placement" -}}
{{- $values := (first .).Values }}
{{- $selector := dict "matchLabels" (include "berth.selector" . | fromYaml) }}
{{- $zone := "topology.kubernetes.io/zone" }}
{{- $affinity := deepCopy ($values.affinity | default dict) }}
{{- $spread := list (dict "maxSkew" 1 "topologyKey" "kubernetes.io/hostname" "whenUnsatisfiable" "ScheduleAnyway" "labelSelector" $selector) }}
{{- $zoneSpread := $values.zoneSpread | default "preferred" }}
{{- if eq $zoneSpread "required" }}
  {{- $spread = append $spread (dict "maxSkew" 1 "topologyKey" $zone "whenUnsatisfiable" "DoNotSchedule" "labelSelector" $selector) }}
{{- else if eq $zoneSpread "preferred" }}
  {{- /* A second soft constraint would switch off the first on nodes without a zone; anti-affinity does not. */}}
  {{- $key := "preferredDuringSchedulingIgnoredDuringExecution" }}
  {{- $anti := $affinity.podAntiAffinity | default dict }}
  {{- $term := dict "weight" 100 "podAffinityTerm" (dict "topologyKey" $zone "labelSelector" $selector) }}
  {{- $_ := set $affinity "podAntiAffinity" (set $anti $key (append (get $anti $key | default list) $term)) }}
{{- end -}}
nodeSelector: {{ toJson $values.nodeSelector }}
tolerations: {{ toJson $values.tolerations }}
affinity: {{ toJson $affinity }}
topologySpreadConstraints: {{ toJson $spread }}
{{- with $values.podSchedulerName }}
schedulerName: {{ quote . }}
{{- end }}
{{- end }}

{{- define "berth.pod" -}}
{{- $values := (first .).Values -}}
priorityClassName: {{ $values.priorityClassName | quote }}
imagePullSecrets: {{ toJson $values.image.pullSecrets }}
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
{{ include "berth.placement" . }}
{{- end }}

{{/* The entries of a map of labels or annotations, with each value as text. */}}
{{- define "berth.texts" -}}
{{- range $key, $value := . }}
{{ quote $key }}: {{ quote $value }}
{{- end }}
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
