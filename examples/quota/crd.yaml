apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: teamquotas.example.com
spec:
  group: example.com
  scope: Cluster
  names: {kind: TeamQuota, plural: teamquotas}
  versions:
  - name: v1
    served: true
    storage: true
    subresources: {status: {}}
    schema:
      openAPIV3Schema:
        description: Limits the running pods that have the label example.com/team with this object's name.
        type: object
        properties:
          spec:
            type: object
            properties:
              maxPods: {type: integer}
          status:
            type: object
            properties:
              pods: {type: integer}
