"""The webhook's life: objects from before it, a new certificate, and its absence."""

import ssl
import subprocess
import sys

from berth.sandbox import admission
from tests.support.objects import edit, job, manifest
from tests.support.users import acting_as, bind, may, refusal


def test_its_life(cluster):
    cluster.create(
        job("broken", rank="1 +", user="admin"), job("unstamped"), manifest("Queue", "q", accepts="(")
    )
    webhook = cluster.start_admission()

    # What was stored before it can be stopped, and mended.
    assert edit(cluster.api, "broken", suspend=True, cancel=True)["spec"]["cancel"]
    assert "spec.rank" in refusal(edit, cluster.api, "broken", priority=1).message
    assert edit(cluster.api, "broken", rank="1")["spec"]["rank"] == "1"
    bind(cluster, "alice", "berth-edit", "default")
    cluster.wait_for(lambda: may(cluster, "alice", "patch", "jobs.berth.dev", "default"))
    with acting_as(cluster, "alice") as alice:
        stored = edit(alice, "unstamped", priority=1, user="bob")["spec"]
    assert (stored["priority"], stored.get("user")) == (1, None)

    # Half a new pair changes nothing; the whole of one is served without a restart.
    folder = cluster.plane.folder / "admission-tls"
    address = ("127.0.0.1", int(next(word for word in webhook.command if "--port" in word).split("=")[1]))
    before, pair = ssl.get_server_certificate(address), cluster.plane.authority.server()
    (folder / "tls.crt").write_bytes(pair.certificate)
    cluster.wait_for(lambda: "keeping the certificate" in webhook.output())
    assert ssl.get_server_certificate(address) == before
    admission.write_certificate(folder, pair)
    cluster.wait_for(lambda: ssl.get_server_certificate(address) == pair.certificate.decode())
    assert admission.is_refusing(cluster.plane)

    # Once it has gone no spec is written, and nothing else is held up.
    assert webhook.stop() == 0
    assert "Traceback" not in webhook.output()
    assert "failed calling webhook" in refusal(cluster.create, job("unchecked")).message
    assert "failed calling webhook" in refusal(edit, cluster.api, "unstamped", user="bob").message
    cluster.patch("job", "broken", {"status": {"state": "Cancelled"}}, subresource="status")
    cluster.patch("job", "broken", {"metadata": {"labels": {"a": "b"}}})
    cluster.delete("job", "broken")
    cluster.add_pod("ordinary")


def test_a_folder_without_a_certificate_is_named(tmp_path):
    command = [sys.executable, "-m", "berth", "admission", "--cert-dir", tmp_path]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode
    assert result.stderr.startswith(f"error: cannot use tls.crt and tls.key in {tmp_path}")
