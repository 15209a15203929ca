import pytest

from tests.support.live import Live


@pytest.fixture
def live(cluster):
    """Call `live.start()` when the cluster is ready for the operator."""
    return Live(cluster)
