import pytest

from tests.support.rehearsal import Rehearsal


@pytest.fixture
def fifo():
    return Rehearsal(order="fifo")


@pytest.fixture
def fair():
    return Rehearsal()


@pytest.fixture(params=["fifo", "fair"])
def either(request):
    return Rehearsal(order=request.param)
