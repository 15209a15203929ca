"""Berth beside the real kube-scheduler and Job controller: `python -m benchmarks.side_by_side`.

Every run has a control plane of its own, and one side on it. Both sides get the same nodes, pod template,
credentials and watcher. Berth has its default settings; the peer may send 5,000 requests a second.
Each scenario's docstring says where its clock starts and stops.
"""
