{{- if dig "enabled" true (.Values.flowSchemas | default dict) }}
# These give Berth's requests the priority levels of kube-scheduler's. Without them, a service account outside
# kube-system shares workload-low with every workload, and a busy API server can delay its Lease and its Bindings.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: {{ .Release.Name }}-lease
spec:
  priorityLevelConfiguration: {name: leader-election}
  matchingPrecedence: 200
  distinguisherMethod: {type: ByUser}
  rules:
  - subjects:
    - kind: ServiceAccount
      serviceAccount: {name: {{ .Release.Name | quote }}, namespace: {{ .Release.Namespace | quote }}}
    resourceRules:
    - apiGroups: [coordination.k8s.io]
      resources: [leases]
      namespaces: [{{ include "berth.leaseNamespace" . | quote }}]
      verbs: [get, create, update]
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: {{ .Release.Name }}-requests
spec:
  priorityLevelConfiguration: {name: workload-high}
  matchingPrecedence: 800
  distinguisherMethod: {type: ByNamespace}
  rules:
  - subjects:
    - kind: ServiceAccount
      serviceAccount: {name: {{ .Release.Name | quote }}, namespace: {{ .Release.Namespace | quote }}}
    resourceRules:
    - {apiGroups: ["*"], resources: ["*"], namespaces: ["*"], clusterScope: true, verbs: ["*"]}
    nonResourceRules:
    - {nonResourceURLs: ["*"], verbs: ["*"]}
{{- end }}
