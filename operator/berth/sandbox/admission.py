"""Runs the webhook beside a local control plane, which reaches it by URL in place of a Service."""

import base64
import sys
from pathlib import Path

from berth.api import webhook
from berth.kube.errors import ApiError
from berth.kube.resources import QUEUES
from berth.sandbox.control_plane import ControlPlane
from berth.sandbox.credentials import KeyPair, write_private
from berth.sandbox.processes import Child, free_port

_CONFIGURATIONS = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations"


def start(plane: ControlPlane, kubeconfig: Path | None = None) -> Child:
    """Returns once the API server calls it. It acts as the admin unless given another kubeconfig."""
    port = free_port()
    folder = write_certificate(plane.folder / "admission-tls", plane.authority.server())
    command = [sys.executable, "-m", "berth", "admission", f"--port={port}", f"--cert-dir={folder}"]
    child = plane.spawn("admission", command, {"KUBECONFIG": str(kubeconfig or plane.kubeconfig)})
    register(plane, port)
    plane.supervisor.wait_until(lambda: is_refusing(plane), "the admission webhook", child)
    return child


def write_certificate(folder: Path, pair: KeyPair) -> Path:
    folder.mkdir(exist_ok=True)
    write_private(folder / "tls.crt", pair.certificate)
    write_private(folder / "tls.key", pair.key)
    return folder


def register(plane: ControlPlane, port: int) -> None:
    client = {
        "url": f"https://127.0.0.1:{port}{webhook.PATH}",
        "caBundle": base64.b64encode(plane.authority.certificate).decode(),
    }
    configuration = {
        "metadata": {"name": webhook.CONFIGURATION_NAME},
        "webhooks": [each | {"clientConfig": client} for each in webhook.webhooks()],
    }
    plane.api.request("POST", _CONFIGURATIONS, configuration)


def is_refusing(plane: ControlPlane) -> bool:
    """Whether a dry run of a bad object gets the webhook's own refusal."""
    bad = {
        "apiVersion": QUEUES.group_version,
        "kind": QUEUES.kind,
        "metadata": {"generateName": "probe-"},
        "spec": {"accepts": "("},
    }
    try:
        plane.api.request("POST", QUEUES.path(), bad, dryRun="All")
    except ApiError as error:
        return "denied the request" in error.message
    return False
