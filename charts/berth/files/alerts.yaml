groups:
  - name: berth
    rules:
      - alert: BerthHasNoLeader
        expr: max(berth_leader) == 0 or absent(berth_leader)
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: No replica of Berth leads, or none is scraped. No task starts; running ones go on.
          action: Look at the operator's pods and their logs, then at the Lease berth.
      - alert: BerthHasNoStandby
        expr: count(berth_leader) == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Only one replica of Berth runs, so a failure would stop placement until it is back.
          action: Describe the operator's other pod, which may lack room, or raise operator.replicas.
      - alert: BerthLeaderFlaps
        expr: sum(changes(berth_leader[30m])) > 6
        labels: {severity: warning}
        annotations:
          summary: The lead keeps moving between replicas, and each move pauses placement.
          action: Give the operator more CPU, and check the API server's latency and the FlowSchema berth-lease.
      - alert: BerthErrors
        expr: sum by (kind) (rate(berth_errors_total[5m])) > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Berth keeps meeting errors of the kind {{ $labels.kind }}."
          action: Read the leader's log, which names the objects.
      - alert: BerthCyclesAreSlow
        expr: histogram_quantile(0.9, sum by (le) (rate(berth_cycle_seconds_bucket[10m]))) > 2
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A pass over the waiting jobs takes seconds, which delays every start.
          action: Give the operator a whole core, and ask users to submit like jobs as one array.
      - alert: BerthApiIsSlow
        expr: histogram_quantile(0.9, sum by (le) (rate(berth_api_request_seconds_bucket[10m]))) > 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The API server takes over a second to answer Berth.
          action: Check the API server, etcd, and any slow webhook on pods.
      - alert: BerthPolicyIsInvalid
        expr: max by (kind) (berth_invalid_policies) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A {{ $labels.kind }} is invalid."
          action: List that kind with kubectl get -o wide, and correct what the Problem column names.
      - alert: BerthJobsCannotRun
        expr: sum by (queue, reason) (berth_waiting_tasks{reason=~"Unsatisfiable|Ambiguous|Invalid|Unsupported"}) > 0
        for: 6h
        labels: {severity: info}
        annotations:
          summary: "Tasks in the queue {{ $labels.queue }} wait as {{ $labels.reason }}, which time will not cure."
          action: Find them with berth jobs -A, and send their owners what berth why says.
      - alert: BerthHoldsIdleTheCluster
        expr: sum(berth_idle_cores{cause="held"}) / sum(berth_allocatable{resource="cpu"}) > 0.25
        for: 2h
        labels: {severity: info}
        annotations:
          summary: Over a quarter of the cores stand idle, held for waiting jobs.
          action: Give queues a default walltime, so that short jobs can use held nodes, or lower operator.holds.
