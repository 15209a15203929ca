import math

import pytest

from berth.sandbox.workload import workload_of
from tests.support.cluster import pod_manifest


def workload(index=0, command=(), limits=None, **annotations):
    annotations = {f"berth.dev/{key.replace('_', '-')}": value for key, value in annotations.items()}
    labels = {"berth.dev/index": str(index)}
    return workload_of(pod_manifest("a", None, None, limits, annotations, labels, command=command))


@pytest.mark.parametrize(
    ("given", "seconds"),
    [
        ({}, 60),
        ({"command": ["sleep", "5"]}, 5),
        ({"command": ["sh", "-c", "echo hi; sleep 1.5m"]}, 90),
        ({"command": ["sleep", "infinity"]}, math.inf),
        ({"command": ["sleep", "5"], "sim_runtime": "1h30m"}, 5400),
    ],
)
def test_run_time(given, seconds):
    assert workload(**given).seconds == seconds


@pytest.mark.parametrize(
    ("given", "code"),
    [
        ({}, 0),
        ({"sim_exit_code": "1, 2,0"}, 1),
        ({"sim_exit_code": "1,2,0", "attempt": "2"}, 2),
        ({"sim_exit_code": "1,2", "attempt": "9"}, 2),
        ({"sim_exit_code": "7", "sim_fail_indexes": "1,4-6", "index": 6}, 7),
        ({"sim_exit_code": "7", "sim_fail_indexes": "1,4-6", "index": 3}, 0),
        ({"sim_fail_ranks": "1", "member": "1"}, 1),
        ({"sim_fail_ranks": "1", "member": "0"}, 0),
        ({"sim_memory": "2Gi", "limits": {"memory": "2048Mi"}}, 0),
        ({"sim_memory": "2Gi", "limits": {"memory": "2047Mi"}}, 137),
        ({"sim_memory": "2Gi"}, 0),
    ],
)
def test_exit_code(given, code):
    assert workload(**given).outcome.code == code


@pytest.mark.parametrize("name", ["sim_runtime", "sim_exit_code", "sim_fail_indexes", "sim_memory"])
def test_a_bad_annotation_is_named(name):
    outcome = workload(**{name: "lots"}).outcome
    assert outcome.reason == "StartError"
    assert f"berth.dev/{name.replace('_', '-')}" in outcome.message
