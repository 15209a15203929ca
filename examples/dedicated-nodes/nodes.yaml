# Simulated nodes, for `berth sandbox` and `berth simulate` only.
apiVersion: v1
kind: Node
metadata: {name: des-1, labels: {owner: des}}
status: {capacity: {cpu: "4", memory: 16Gi}}
---
apiVersion: v1
kind: Node
metadata: {name: general-1}
status: {capacity: {cpu: "4", memory: 16Gi}}
