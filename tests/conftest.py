"""One real control plane for each pytest worker, wiped between tests."""

import signal

import pytest

from berth.api import crds
from berth.sandbox.control_plane import EVERYDAY_CONTROLLERS, ControlPlane
from tests.support.cluster import SYSTEM_NAMESPACE, Cluster, operator_faults
from tests.support.wipe import Baseline

# A shell starts a background job with SIGINT ignored, which the programs that tests interrupt would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def control_plane():
    with ControlPlane(controllers=EVERYDAY_CONTROLLERS, crds=crds.manifests()) as plane:
        Cluster(plane).add_namespace(SYSTEM_NAMESPACE)
        yield plane


@pytest.fixture(scope="session")
def baseline(control_plane):
    return Baseline(control_plane)


@pytest.fixture
def cluster(control_plane, baseline):
    """An empty cluster with the CRDs and a simulated kubelet, but no operator yet."""
    cluster = Cluster(control_plane)
    yield cluster
    problems = [child.report() for child in control_plane.children.values() if child.died]
    for operator in cluster.operators:
        operator.kill()
        if faults := operator_faults(operator.output()):
            problems.append(f"{operator.name} logged: {faults[0]}\n{operator.output()[-20_000:]}")
    baseline.restore()
    if problems:
        pytest.fail("\n\n".join(problems), pytrace=False)
