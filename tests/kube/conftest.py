import inspect

import pytest
import uvloop

from tests.support.proxy import FaultProxy


@pytest.fixture
def proxy(cluster, tmp_path):
    with FaultProxy(cluster.kubeconfig, tmp_path) as proxy:
        yield proxy


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    """Runs a coroutine test on the operator's event loop."""
    if not inspect.iscoroutinefunction(pyfuncitem.obj):
        return None
    names = inspect.signature(pyfuncitem.obj).parameters
    uvloop.run(pyfuncitem.obj(**{name: pyfuncitem.funcargs[name] for name in names}))
    return True
