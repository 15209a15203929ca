# The special machine prefers the jobs that need it: they rank 10 there, and all others 0.
apiVersion: berth.dev/v1alpha1
kind: NodePolicy
metadata: {name: special}
spec:
  nodeSelector: {matchLabels: {software: special}}
  attributes: {HasSpecialSoft: true}
  rank: TARGET.NeedsSpecialSoft * 10
---
# Every other node ranks every job 1, so ordinary jobs fill these first.
apiVersion: berth.dev/v1alpha1
kind: NodePolicy
metadata: {name: ordinary}
spec:
  nodeSelector:
    matchExpressions: [{key: software, operator: NotIn, values: [special]}]
  rank: "1"
