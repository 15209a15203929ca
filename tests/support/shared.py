"""For modules whose tests can share one cluster, and so one start of the programs that they need."""

import pytest

from tests import conftest


@pytest.fixture(scope="module")
def shared_cluster(control_plane, baseline):
    """As `cluster`, but wiped only after the module's last test. A module cannot use both."""
    yield from conftest.cluster.__wrapped__(control_plane, baseline)
