# Written by `make generate`; do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodepolicies.berth.dev
spec:
  group: berth.dev
  scope: Cluster
  names:
    kind: NodePolicy
    plural: nodepolicies
    singular: nodepolicy
    categories:
    - berth
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
    - name: Start
      type: string
      jsonPath: .spec.start
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Problem
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].message
      priority: 1
    schema:
      openAPIV3Schema:
        type: object
        description: The node's side of a match. Where several policies select a node, starts are ANDed and ranks
          summed.
        properties:
          spec:
            type: object
            description: The node's side of a match. Where several policies select a node, starts are ANDed and
              ranks summed.
            properties:
              nodeSelector:
                type: object
                description: The nodes that this applies to. It may not be empty.
                properties:
                  matchLabels:
                    type: object
                    description: Labels that a node must have.
                    additionalProperties:
                      type: string
                  matchExpressions:
                    type: array
                    description: Further conditions on its labels.
                    items:
                      type: object
                      required:
                      - key
                      - operator
                      properties:
                        key:
                          type: string
                          description: The label's key.
                        operator:
                          type: string
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          description: How to compare it.
                        values:
                          type: array
                          description: The values for In and NotIn.
                          items:
                            type: string
              allNodes:
                type: boolean
                description: Apply to every node, in place of a selector.
              attributes:
                type: object
                description: Values for expressions to read. They win over labels, and lose to built-in names.
                x-kubernetes-preserve-unknown-fields: true
              start:
                x-kubernetes-preserve-unknown-fields: true
                description: Only jobs that make this true start here. The node is MY and the job is TARGET.
              rank:
                x-kubernetes-preserve-unknown-fields: true
                description: How much the node wants a job; higher is better.
              consumables:
                type: object
                description: Resources that each node has, for jobs to reserve.
                additionalProperties:
                  x-kubernetes-preserve-unknown-fields: true
              dedicated:
                type: boolean
                description: Taint the nodes, to keep other schedulers' pods off too.
          status:
            type: object
            description: Whether Berth can use this object.
            properties:
              conditions:
                type: array
                description: Ready is False, with the field and the cause, for an object that is invalid.
                items:
                  type: object
                  required:
                  - type
                  - status
                  - reason
                  - lastTransitionTime
                  properties:
                    type:
                      type: string
                      description: What the condition is about.
                    status:
                      type: string
                      enum:
                      - 'True'
                      - 'False'
                      description: Whether it holds.
                    reason:
                      type: string
                      description: Why, in one word.
                    message:
                      type: string
                      description: Why, in a sentence.
                    lastTransitionTime:
                      type: string
                      description: When the status last changed.
                    observedGeneration:
                      type: integer
                      description: The generation of the spec that this describes.
            x-kubernetes-map-type: atomic
