# The two kinds are in one list so that they can share a schema.
apiVersion: v1
kind: List
items:
- apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata:
    name: resourcepolicies.scheduling.sigs.x-k8s.io
  spec:
    group: scheduling.sigs.x-k8s.io
    scope: Namespaced
    names: {kind: ResourcePolicy, listKind: ResourcePolicyList, plural: resourcepolicies, singular: resourcepolicy}
    versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns: &columns
      - {name: Strategy, type: string, jsonPath: .spec.strategy}
      - {name: Split, type: string, jsonPath: .status.split}
      - {name: Pending, type: integer, jsonPath: .status.pendingPods}
      - {name: Problems, type: string, jsonPath: .status.problems}
      - {name: Updated, type: date, jsonPath: .status.lastUpdateTime}
      - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: Says where a workload's pods go first, how many may go there, and which leave first.
          type: object
          required: [spec]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              required: [podSelector, units]
              properties: &spec
                podSelector: &selector
                  description: A label selector; {} selects everything.
                  type: object
                  x-kubernetes-map-type: atomic
                  properties:
                    matchLabels: {type: object, additionalProperties: {type: string}}
                    matchExpressions:
                      type: array
                      maxItems: 64
                      items:
                        type: object
                        required: [key, operator]
                        properties:
                          key: {type: string, minLength: 1}
                          operator: {type: string, enum: [In, NotIn, Exists, DoesNotExist]}
                          values: {type: array, items: {type: string}}
                        x-kubernetes-validations:
                        - rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                          message: In and NotIn need values; Exists and DoesNotExist take none
                strategy:
                  description: With required, pods go only to the units' nodes. With prefer, other nodes come last.
                  type: string
                  enum: [required, prefer]
                  default: required
                matchLabelKeys:
                  description: Pods with equal values of these labels form a group, and each group has its own caps.
                  type: array
                  items: {type: string}
                perWorkload:
                  description: Each Deployment, StatefulSet or other controller has the caps to itself.
                  type: boolean
                guardNodes:
                  description: Keeps autoscalers from draining a node whose pods could go nowhere else. True by default.
                  type: boolean
                matchPolicy:
                  type: object
                  default: {}
                  properties:
                    ignoreTerminatingPod:
                      description: Pods that are being deleted do not count. True by default, unless waitForTerminating is set.
                      type: boolean
                    ignorePreviousPod:
                      description: Pods older than the policy do not count, unless Berth placed them under it.
                      type: boolean
                      default: false
                    waitForTerminating:
                      description: >-
                        With true, every new pod waits for a higher unit's place that a terminating pod holds. With
                        false, none waits for any pod's place. By default, as many wait as keep the split.
                      type: boolean
                precedence:
                  description: Of the policies that select a pod, the highest governs it. Then one with a selector does.
                  type: integer
                  format: int32
                  minimum: -2147483648
                  maximum: 2147483647
                preemption:
                  description: Whether a pod preempts only once no unit has room, or before it goes to a lower unit.
                  type: string
                  enum: [AfterAllUnits, BeforeNextUnit]
                rebalance:
                  description: Moves pods from overflow or a lower unit to where the policy wants them.
                  type: object
                  properties:
                    maxUnavailable:
                      description: The most moves under way, and the most pods that a workload may lack. 1 by default.
                      type: integer
                      format: int32
                      minimum: 1
                      maximum: 2147483647
                    minAge:
                      description: A younger pod is not moved. 10m by default.
                      type: string
                      maxLength: 32
                      pattern: &duration ^(0|([0-9]{1,5}(\.[0-9]+)?(ns|us|ms|s|m|h))+)$
                forceMaxNum:
                  description: While a unit with maxCount is under its caps, pods wait for it.
                  type: boolean
                  default: false
                units:
                  type: array
                  minItems: 1
                  maxItems: 64
                  x-kubernetes-validations:
                  - rule: self.all(a, self.exists_one(b, a.name == b.name))
                    message: unit names must be unique
                  items:
                    type: object
                    required: [name, nodeSelector]
                    x-kubernetes-validations:
                    - rule: >-
                        !has(self.overflow) || !has(self.overflow.maxCount) || !has(self.maxCount) ||
                        self.overflow.maxCount >= self.maxCount
                      message: overflow.maxCount is the unit's total with overflow, so it cannot be below maxCount
                    properties:
                      name: {type: string, minLength: 1, maxLength: 63}
                      nodeSelector: *selector
                      priority:
                        description: Higher goes first. Units of equal priority form one tier. 0 by default.
                        type: integer
                        format: int32
                        minimum: 0
                        maximum: 2147483647
                      maxCount:
                        description: The most pods of a group in this unit; 0 closes it.
                        type: integer
                        format: int32
                        minimum: 0
                        maximum: 2147483647
                      maxPercent:
                        description: The most pods of a workload in this unit, as a share of its replicas, rounded up.
                        type: integer
                        format: int32
                        minimum: 0
                        maximum: 100
                      overflow:
                        description: Lets a pod that fits no unit pass this unit's caps.
                        type: object
                        properties:
                          after:
                            description: How long the pod must have fitted no unit. 0 by default.
                            type: string
                            maxLength: 32
                            pattern: *duration
                          maxCount:
                            description: The most pods of a group in this unit, overflow included. No limit by default.
                            type: integer
                            format: int32
                            minimum: 0
                            maximum: 2147483647
                      requestCapacity:
                        description: Whether an autoscaler is asked to grow this unit. True by default, unless some unit says true.
                        type: boolean
                      maxResources:
                        description: The most that a group's pods in this unit may request together.
                        type: object
                        maxProperties: 32
                        additionalProperties:
                          anyOf: [{type: integer}, {type: string}]
                          x-kubernetes-int-or-string: true
                          minimum: 0
                          maxLength: 32
                          pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                      fallbackAfter:
                        description: While this unit is under its caps, a pod waits for it until the pod is this old.
                        type: string
                        maxLength: 32
                        pattern: *duration
            status: &status
              type: object
              properties:
                observedGeneration: {type: integer, format: int64}
                lastUpdateTime:
                  description: A running Berth renews this at least every five minutes.
                  type: string
                  format: date-time
                pendingPods: {type: integer}
                split: {type: string}
                problems: {type: string}
                units:
                  type: array
                  items:
                    type: object
                    properties:
                      name: {type: string}
                      pods: {type: integer}
                      maxCount: {type: integer}
                      maxPercent: {type: integer}
                      overflowPods: {type: integer}
                      waitingPods: {type: integer}
                      nodes: {type: integer}
                      groups:
                        type: array
                        items:
                          type: object
                          properties:
                            labels: {type: string}
                            pods: {type: integer}
                conditions:
                  type: array
                  items:
                    type: object
                    properties:
                      type: {type: string}
                      status: {type: string}
                      reason: {type: string}
                      message: {type: string}
                      lastTransitionTime: {type: string, format: date-time}
- apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata:
    name: clusterresourcepolicies.scheduling.sigs.x-k8s.io
  spec:
    group: scheduling.sigs.x-k8s.io
    scope: Cluster
    names:
      kind: ClusterResourcePolicy
      listKind: ClusterResourcePolicyList
      plural: clusterresourcepolicies
      singular: clusterresourcepolicy
    versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns: *columns
      schema:
        openAPIV3Schema:
          description: A ResourcePolicy for each of many namespaces, for the pods that none of their own selects.
          type: object
          required: [spec]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              required: [namespaceSelector, podSelector, units]
              properties:
                <<: *spec
                namespaceSelector: *selector
            status: *status
