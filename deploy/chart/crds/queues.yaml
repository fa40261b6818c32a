apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: queues.berth.scheduling
spec:
  group: berth.scheduling
  scope: Cluster
  names: {kind: Queue, listKind: QueueList, plural: queues, singular: queue}
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources: {status: {}}
    additionalPrinterColumns:
    - {name: Parent, type: string, jsonPath: .spec.parent}
    - {name: Share, type: string, jsonPath: .status.share}
    - {name: Used, type: string, jsonPath: .status.used}
    - {name: Borrowed, type: string, jsonPath: .status.borrowed}
    - {name: Waiting, type: integer, jsonPath: .status.waitingPods}
    - {name: Problems, type: string, jsonPath: .status.problems}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    schema:
      openAPIV3Schema:
        description: A team's share of the cluster, which it lends while idle and can take back.
        type: object
        properties:
          spec:
            type: object
            properties:
              parent:
                description: The queue whose share and limits this one is within.
                type: string
              namespaces:
                description: The pods of these namespaces are in the queue.
                type: array
                items: {type: string}
              namespaceSelector:
                description: So are those of the namespaces that this selects. An empty selector takes all that are left.
                type: object
                properties:
                  matchLabels: &labels
                    type: object
                    additionalProperties: {type: string}
                  matchExpressions:
                    type: array
                    items:
                      type: object
                      required: [key, operator]
                      properties:
                        key: {type: string}
                        operator: {type: string, enum: [In, NotIn, Exists, DoesNotExist]}
                        values: {type: array, items: {type: string}}
              guaranteed: &guaranteed
                description: What the queue can take back from borrowers.
                type: object
                additionalProperties: &quantity
                  x-kubernetes-int-or-string: true
                  anyOf: [{type: integer}, {type: string}]
                  minimum: 0
                  pattern: '^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$'
              neverLent: &neverLent
                description: The part of the guarantee that stays idle while the queue does not use it.
                type: object
                additionalProperties: *quantity
              limit: &limit
                description: The most that its pods may take together. A resource that is left out has no limit.
                type: object
                additionalProperties: *quantity
              pools:
                description: Amounts that count only on the nodes with some labels.
                type: array
                maxItems: 32
                items:
                  type: object
                  required: [nodeSelector]
                  properties:
                    nodeSelector: {type: object, minProperties: 1, additionalProperties: {type: string}}
                    guaranteed: *guaranteed
                    neverLent: *neverLent
                    limit: *limit
              weight:
                description: Its part of what its siblings' guarantees leave. The default is 1.
                type: integer
                format: int32
                minimum: 1
              priority:
                description: Queues of a higher priority get all that they want of that rest first.
                type: integer
                format: int32
              minRuntime:
                description: How long its pods run before a queue may evict them, such as 10m. The default is its parent's.
                type: string
                pattern: '^(0|([0-9]+(\.[0-9]+)?(ms|s|m|h))+)$'
          status:
            type: object
            properties:
              share: {type: string}
              used: {type: string}
              borrowed: {type: string}
              waitingPods: {type: integer}
              problems: {type: string}
              resources:
                type: array
                items: *labels
              conditions:
                type: array
                items: *labels
