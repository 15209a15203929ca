# Simulated nodes, for `berth sandbox` and `berth simulate` only.
apiVersion: v1
kind: Node
metadata: {name: licensed, labels: {software: special}}
status: {capacity: {cpu: "2", memory: 8Gi}}
---
apiVersion: v1
kind: Node
metadata: {name: plain-1}
status: {capacity: {cpu: "2", memory: 8Gi}}
---
apiVersion: v1
kind: Node
metadata: {name: plain-2}
status: {capacity: {cpu: "2", memory: 8Gi}}
