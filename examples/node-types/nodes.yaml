# Simulated nodes, for `berth sandbox` and `berth simulate` only.
apiVersion: v1
kind: Node
metadata: {name: type1-a, labels: {type: type1}}
status: {capacity: {cpu: "2", memory: 8Gi}}
---
apiVersion: v1
kind: Node
metadata: {name: type1-b, labels: {type: type1}}
status: {capacity: {cpu: "2", memory: 8Gi}}
---
apiVersion: v1
kind: Node
metadata: {name: type2-a, labels: {type: type2}}
status: {capacity: {cpu: "2", memory: 8Gi}}
---
apiVersion: v1
kind: Node
metadata: {name: type2-b, labels: {type: type2}}
status: {capacity: {cpu: "2", memory: 8Gi}}
---
apiVersion: v1
kind: Node
metadata: {name: type3-a, labels: {type: type3}}
status: {capacity: {cpu: "4", memory: 16Gi}}
---
apiVersion: v1
kind: Node
metadata: {name: type3-b, labels: {type: type3}}
status: {capacity: {cpu: "4", memory: 16Gi}}
