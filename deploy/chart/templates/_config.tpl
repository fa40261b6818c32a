{{/* The name of a profile that has none. Under kube-scheduler's Lease, the chart's default would leave nobody to schedule ordinary pods. */}}
{{- define "berth.defaultProfileName" -}}
{{- $name := .Values.schedulerName | default "berth" | toString }}
{{- if and (.Values.config).profiles (eq $name "berth") (eq (include "berth.lease" .) "kube-system/kube-scheduler") -}}
default-scheduler
{{- else -}}
{{ $name }}
{{- end }}
{{- end }}

{{/* Adds CriticalPodGuarantee to the given profile, unless it names that plugin itself or turns preemption off. */}}
{{- define "berth.addGuarantee" -}}
{{- $plugins := .plugins | default dict }}
{{- $wanted := not (contains "\"CriticalPodGuarantee\"" (toJson $plugins)) }}
{{- range $point := list "multiPoint" "postFilter" }}
  {{- $lists := get $plugins $point | default dict }}
  {{- if and (regexMatch "\"(\\*|DefaultPreemption)\"" (toJson $lists.disabled)) (not (contains "\"DefaultPreemption\"" (toJson $lists.enabled))) }}
    {{- $wanted = false }}
  {{- end }}
{{- end }}
{{- if $wanted }}
  {{- $lists := $plugins.multiPoint | default dict }}
  {{- $_ := set $lists "enabled" (append ($lists.enabled | default list) (dict "name" "CriticalPodGuarantee")) }}
  {{- $_ = set . "plugins" (set $plugins "multiPoint" $lists) }}
{{- end }}
{{- end }}

{{/* The KubeSchedulerConfiguration. */}}
{{- define "berth.config" -}}
{{- $election := dict "resourceName" (include "berth.leaseName" .) "resourceNamespace" (include "berth.leaseNamespace" .) }}
{{- $config := dict "apiVersion" "kubescheduler.config.k8s.io/v1" "kind" "KubeSchedulerConfiguration" "leaderElection" $election }}
{{- $config = mergeOverwrite $config (include "berth.given" . | fromYaml) }}
{{- $name := include "berth.defaultProfileName" . }}
{{- $profiles := list }}
{{- range $config.profiles | default (list dict) }}
  {{- $profile := . | default dict }}
  {{- $_ := set $profile "schedulerName" ($profile.schedulerName | default $name | toString) }}
  {{- range $profiles }}
    {{- if eq .schedulerName $profile.schedulerName }}
      {{- fail (printf "config.profiles has two profiles called %s; one without a schedulerName is called %s" .schedulerName $name) }}
    {{- end }}
  {{- end }}
  {{- if and $.Values.criticalPodGuarantee (eq $profile.schedulerName $name) }}
    {{- $_ = include "berth.addGuarantee" $profile }}
  {{- end }}
  {{- $profiles = append $profiles $profile }}
{{- end }}
{{- toYaml (set $config "profiles" $profiles) }}
{{- end }}

{{/* Separated by spaces. */}}
{{- define "berth.profileNames" -}}
{{- $names := list }}
{{- range (include "berth.config" . | fromYaml).profiles }}
  {{- $names = append $names .schedulerName }}
{{- end }}
{{- join " " $names }}
{{- end }}

{{/* What is unsafe about these values, one warning a line. */}}
{{- define "berth.warnings" -}}
{{- $isDefault := has "default-scheduler" (include "berth.profileNames" . | splitList " ") }}
{{- $lease := include "berth.lease" . }}
{{- $elects := ne (toString ((include "berth.given" . | fromYaml).leaderElection).leaderElect) "false" }}
{{- $sharesLease := and $elects (eq $lease "kube-system/kube-scheduler") }}
{{- if not .Values.shadow }}
{{- if and $isDefault (not $sharesLease) }}
WARNING: Berth runs as default-scheduler without kube-scheduler's Lease. If kube-scheduler is running, both bind the same pods and can overbook nodes. Set lease.name=kube-scheduler and lease.namespace=kube-system, or use another schedulerName.
{{- end }}
{{- if and $sharesLease (not $isDefault) }}
WARNING: Berth contends for kube-scheduler's Lease but has no profile called default-scheduler. While Berth leads, nobody schedules ordinary pods. Set schedulerName=default-scheduler, or use another Lease.
{{- end }}
{{- end }}
{{- end }}
