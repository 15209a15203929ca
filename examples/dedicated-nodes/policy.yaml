apiVersion: berth.dev/v1alpha1
kind: NodePolicy
metadata: {name: des}
spec:
  nodeSelector: {matchLabels: {owner: des}}
  attributes: {IsDESNode: true}
  start: TARGET.IsDESJob =?= true
  dedicated: true   # keeps kube-scheduler's pods off too
