"""Names that Berth writes on other objects, and names that users may not take."""

GROUP = "berth.dev"
VERSION = "v1alpha1"
API_VERSION = f"{GROUP}/{VERSION}"
PREFIX = f"{GROUP}/"
SCHEDULER_NAME = "berth"
DEFAULT_QUEUE = "default"

JOB_LABEL = PREFIX + "job"
INDEX_LABEL = PREFIX + "index"

ATTEMPT_ANNOTATION = PREFIX + "attempt"
MEMBER_ANNOTATION = PREFIX + "member"  # the pod's rank in its gang
PLACEMENT_ANNOTATION = PREFIX + "placement"  # what a restarted operator needs to count the pod again
SIMULATION_PREFIX = PREFIX + "sim-"

# Keeps a pod until its outcome is in its Job's status.
OUTCOME_FINALIZER = PREFIX + "outcome"

# The autoscaler copies any other key into its template for new nodes.
_PASSING_TAINT = "status-taint.cluster-autoscaler.kubernetes.io/"
EXCLUSIVE_TAINT = _PASSING_TAINT + "berth-exclusive"
HOLD_TAINT = _PASSING_TAINT + "berth-hold"
DEDICATED_TAINT = PREFIX + "dedicated"
TAINTS = frozenset({EXCLUSIVE_TAINT, HOLD_TAINT, DEDICATED_TAINT})

# The Lease, and the ConfigMap beside it. That has two keys, each JSON with times in seconds since the epoch:
#   usage: {"time": 0, "users": {"alice": decayed cores}}
#   holds: [{"namespace": "", "job": "", "start": 0, "nodes": [""]}]
STATE_NAME = "berth"
DEFAULT_STATE_NAMESPACE = "kube-system"

JOB_ATTRIBUTES = (
    *("Name", "Namespace", "User", "Owner", "Groups", "Queue", "Nodes", "Walltime"),
    *("RequestCpus", "RequestMemory", "RequestDisk", "RequestGPUs", "Exclusive", "Attempt", "PlainPod"),
)
NODE_ATTRIBUTES = (
    *("Name", "Machine", "Arch", "OpSys", "Cpus", "Memory", "Disk", "GPUs", "RunningPods", "Rank", "Labels"),
    *("TotalCpus", "TotalMemory", "TotalDisk", "TotalGPUs"),
    *(f"host.{what}.{part}" for what in ("processors", "memory") for part in ("total", "used", "avail")),
)
