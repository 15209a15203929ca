import contextlib
from types import SimpleNamespace

import pytest

from tests.support.cluster import Cluster
from tests.support.users import acting_as, bind, may


@pytest.fixture(scope="module")
def site(control_plane, baseline):
    """One webhook for a whole module, since it takes seconds to start. Tests keep to names of their own.

    alice and bob have the edit role in `default`, nina its admin role, and root is an admin of Berth.
    """
    cluster = Cluster(control_plane)
    try:
        cluster.add_node("n1", 64, "512Gi", labels={"HasSpecialSoft": "true"})
        webhook = cluster.start_admission()
        for user, role in (("alice", "edit"), ("bob", "edit"), ("nina", "admin")):
            bind(cluster, user, role, "default")
        bind(cluster, "root", "berth-admin")
        with contextlib.ExitStack() as stack:
            users = {}
            for user in ("alice", "bob", "nina", "root"):
                cluster.wait_for(lambda user=user: may(cluster, user, "create", "jobs.berth.dev", "default"))
                users[user] = stack.enter_context(acting_as(cluster, user, [f"{user}-group"]))
            yield SimpleNamespace(cluster=cluster, webhook=webhook, **users)
        assert "Traceback" not in webhook.output()
        assert "forbidden" not in webhook.output()
    finally:
        baseline.restore()
