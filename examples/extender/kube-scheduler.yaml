# Give this to kube-scheduler with --config. See docs/extender.md.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
clientConnection:
  kubeconfig: /etc/kubernetes/scheduler.conf
# kube-scheduler samples the nodes before it asks an extender, and might miss all that policy allows.
percentageOfNodesToScore: 100
extenders:
  # Where `berth extender` listens: with the chart, the address in extender.clusterIP.
  - urlPrefix: http://127.0.0.1:8888
    filterVerb: filter
    prioritizeVerb: prioritize
    nodeCacheCapable: true
    # One step of Berth's order then outweighs all of kube-scheduler's default scores together.
    weight: 200
    httpTimeout: 5s
    # While the extender is down, pods are placed without it. With false, no pod is, not even its own.
    ignorable: true
