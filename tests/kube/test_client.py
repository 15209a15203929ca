import asyncio
import json
import sys
import time

import pytest

from berth.errors import BerthError
from berth.kube import codec, errors, login
from berth.kube.client import ApiError, connect, retrying
from berth.kube.resources import CONFIG_MAPS, JOBS, NODES, PODS, Resource
from berth.sandbox.processes import free_port
from tests.kube.helpers import MAPS, config_map
from tests.support.cluster import pod_manifest
from tests.support.proxy import Fault, FaultProxy


async def failure(request):
    with pytest.raises(ApiError) as caught:
        await request
    assert "\n" not in str(caught.value)
    return caught.value


def edited(kubeconfig, path, user=None, **cluster):
    config = json.loads(kubeconfig.read_text())
    config["clusters"][0]["cluster"] |= cluster
    if user is not None:
        config["users"][0]["user"] = user
    path.write_text(json.dumps(config))
    return path


def admin_token(plane):
    return json.loads(plane.kubeconfig.read_text())["users"][0]["user"]["token"]


def plugin(code):
    version = "client.authentication.k8s.io/v1"
    return {"exec": {"apiVersion": version, "command": sys.executable, "args": ["-c", code]}}


def printing(status):
    reply = {"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": status}
    return plugin(f"print({json.dumps(reply)!r})")


async def whoami(client):
    reply = await client.post("/apis/authentication.k8s.io/v1/selfsubjectreviews", {})
    return reply["status"]["userInfo"]["username"]


def test_paths_keep_names_as_text():
    assert PODS.path("a", "b?c#d", "log") == "/api/v1/namespaces/a/pods/b%3Fc%23d/log"
    assert NODES.path("ignored", "n") == "/api/v1/nodes/n"
    assert JOBS.path() == "/apis/berth.dev/v1alpha1/jobs"
    for name in ("", "..", "a/b"):
        with pytest.raises(BerthError, match="not a valid name"):
            PODS.path("default", name)


@pytest.mark.parametrize("kind", ["Pod", "Job"])
@pytest.mark.parametrize("depth", [900, 1100, 50_000])
def test_one_deep_object_does_not_spoil_its_list(kind, depth):
    deep = b"[" * depth + b'"]\\"["' + b"]" * depth
    reply = b'{"items": [{"spec": %s, "status": 1}, {"spec": "[{"}], "metadata": {}}' % deep
    for first, second in (
        codec.decode(reply)["items"],
        [codec.decode_item(kind, item) for item in codec.decode_page(reply).items],
    ):
        assert (first["status"], second) == (1, {"spec": "[{"})
    for decode in (codec.decode, codec.decode_page):
        with pytest.raises(ValueError):
            decode(reply[:800])


async def test_a_listed_pod_lacks_only_its_managed_fields(cluster):
    cluster.add_node("n1", simulated=False)
    pod = pod_manifest("", "n1", labels={"a": "b"}, annotations={"c": "d"})
    owner = {
        "apiVersion": "v1",
        "kind": "Node",
        "name": "n1",
        "uid": cluster.get("node", "n1")["metadata"]["uid"],
    }
    pod["metadata"] |= {"generateName": "p-", "ownerReferences": [owner], "finalizers": ["example.com/kept"]}
    name = cluster.create(pod)["metadata"]["name"]
    cluster.delete("pod", name)
    (whole,) = cluster.list("pod")
    del whole["metadata"]["managedFields"]
    async with connect(kubeconfig=cluster.kubeconfig) as client:
        assert [page async for page in client.pages(PODS)] == [[whole]]


async def test_every_verb(cluster):
    warnings, seen = [], []
    options = {"on_warning": warnings.append, "observe": lambda *call: seen.append(call[:2])}
    async with connect(kubeconfig=cluster.kubeconfig, **options) as client:
        path = CONFIG_MAPS.path(client.namespace, "a")
        made = await client.post(MAPS, config_map("a", v="é") | {"odd": 1})
        assert warnings == ['unknown field "odd"']
        await client.put(path, made | {"data": {"put": "1"}})
        conflict = await failure(client.put(path, made))
        assert (conflict.status, conflict.reason, conflict.transient) == (409, "Conflict", False)
        assert seen == [("POST", 201), ("PUT", 200), ("PUT", 409)]

        await client.patch(path, {"data": {"merge": "1"}})
        await client.patch(path, [{"op": "add", "path": "/data/json", "value": "1"}], "json")
        await client.patch(path, config_map("a", apply="1"), "apply")
        brief = await client.patch(path, {"data": {"strategic": "1"}}, "strategic", metadata_only=True)
        assert set(brief) == {"apiVersion", "kind", "metadata"}
        assert set((await client.get(path))["data"]) == {"put", "merge", "json", "apply", "strategic"}

        for name in "bc":
            await client.post(MAPS, config_map(name))
        pages = client.pages(CONFIG_MAPS, "default", limit=2, metadata_only=True)
        assert [[each["metadata"]["name"] for each in page] async for page in pages] == [["a", "b"], ["c"]]

        assert (await failure(client.delete(path, {"preconditions": {"uid": "other"}}))).status == 409
        await client.delete(path)
        assert (await failure(client.get(path))).reason == "NotFound"

        await client.post(PODS.path("default"), pod_manifest("p"))
        binding = {"metadata": {"name": "p"}, "target": {"name": "n"}}
        await client.post(PODS.path("default", "p", "binding"), binding, metadata_only=True)
        assert (await client.get(PODS.path("default", "p")))["spec"]["nodeName"] == "n"
        assert b"".join([chunk async for chunk in client.stream("/livez")]) == b"ok"
        assert (await failure(anext(client.stream(PODS.path("default", "q", "log"))))).status == 404


async def test_each_common_failure_has_its_own_line_and_exit_code(control_plane, tmp_path):
    admin = control_plane.kubeconfig
    no_crd = Resource(JOBS.group_version, "absents", "Absent", False)
    cases = [
        (edited(admin, tmp_path / "a", server=f"https://127.0.0.1:{free_port()}"), NODES, "refused", 69),
        (edited(admin, tmp_path / "b", **{"tls-server-name": "other"}), NODES, "not trusted", 69),
        (edited(admin, tmp_path / "c", {"token": "old"}), NODES, "log in again", 67),
        (edited(admin, tmp_path / "d", {}), NODES, "log in again", 67),
        (control_plane.user_kubeconfig("alice"), NODES, 'denied: .*"alice" cannot list', 77),
        (admin, no_crd, "lacks Berth's CRDs", 72),
    ]
    for kubeconfig, resource, line, exit_code in cases:
        async with connect(kubeconfig=kubeconfig) as client:
            with pytest.raises(ApiError, match=line) as caught:
                await client.get(resource.path())
        assert caught.value.exit_code == exit_code
    async with connect(kubeconfig=admin) as client:
        assert (await failure(client.get(JOBS.path("default", "absent")))).reason == "NotFound"


@pytest.mark.parametrize(
    ("text", "line"),
    [
        (None, "no kubeconfig at"),
        ("", "no kubeconfig at"),
        ("a: [secret", "line 1 is not valid YAML$"),
        ("words", "not a kubeconfig"),
        ("kind: Config", "no current context"),
        ("current-context: x", "no context 'x'"),
    ],
)
def test_a_bad_kubeconfig_is_named(tmp_path, text, line):
    if text is not None:
        (tmp_path / "config").write_text(text)
    with pytest.raises(errors.ConfigError, match=line):
        login.Login(None, tmp_path / "config")


async def test_kubeconfigs_merge_as_in_kubectl(control_plane, tmp_path, monkeypatch):
    context = "{name: mine, context: {cluster: berth-sandbox, user: berth-sandbox, namespace: physics}}"
    (tmp_path / "first").write_text(f"\ufeffcurrent-context: mine\r\ncontexts: [{context}]\r\n", "utf-8")
    (tmp_path / "empty").touch()
    monkeypatch.setenv("KUBECONFIG", f"{tmp_path}/empty:{tmp_path}/first::{control_plane.kubeconfig}")
    async with connect() as client, connect("berth-sandbox") as other:
        assert (client.namespace, other.namespace, await whoami(client)) == ("physics", "default", "admin")


async def test_ways_to_log_in(control_plane, tmp_path):
    token, pair = admin_token(control_plane), control_plane.authority.client("carol")
    certificate = {"clientCertificateData": pair.certificate.decode(), "clientKeyData": pair.key.decode()}
    for user, name in [
        (printing({"token": token, "expirationTimestamp": "2999-01-01T00:00:00Z"}), "admin"),
        (printing(certificate), "carol"),
        ({"token": token, "as": "bob"}, "bob"),
    ]:
        path = edited(control_plane.kubeconfig, tmp_path / "config", user, **{"tls-server-name": "localhost"})
        before = path.read_text()
        async with connect(kubeconfig=path) as client:
            assert await whoami(client) == name
        assert path.read_text() == before
    with pytest.raises(errors.LoginError, match=r"cannot log in .* session expired"):
        login.Login(None, edited(path, path, plugin("raise SystemExit('session\\nexpired')")))


async def test_a_rotated_token_is_read_again(control_plane, tmp_path, monkeypatch):
    monkeypatch.setattr(login, "MIN_RELOAD_SECONDS", 0)
    (tmp_path / "token").write_text("old")
    path = edited(control_plane.kubeconfig, tmp_path / "config", {"tokenFile": "token"})
    async with connect(kubeconfig=path) as client:
        (tmp_path / "token").write_text(admin_token(control_plane) + "\n")
        assert await retrying(lambda: whoami(client), attempts=2) == "admin"


async def test_a_pod_uses_its_service_account(control_plane, tmp_path, monkeypatch):
    (tmp_path / "token").write_text(admin_token(control_plane))
    (tmp_path / "ca").write_bytes(control_plane.authority.certificate)
    (tmp_path / "namespace").write_text("berth-system")
    monkeypatch.setattr("kubernetes.config.incluster_config.SERVICE_TOKEN_FILENAME", tmp_path / "token")
    monkeypatch.setattr("kubernetes.config.incluster_config.SERVICE_CERT_FILENAME", tmp_path / "ca")
    monkeypatch.setattr("berth.kube.config._NAMESPACE_FILE", tmp_path / "namespace")
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "absent"))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(control_plane.port))
    async with connect() as client:
        assert (client.namespace, await whoami(client)) == ("berth-system", "admin")


async def test_faults_are_transient_and_tried_once(cluster, proxy):
    async with connect(kubeconfig=proxy.kubeconfig) as client:
        made = await client.post(MAPS, config_map("a"))
        path = CONFIG_MAPS.path("default", "a")
        for fault, status in {Fault.ERROR: 500, Fault.THROTTLE: 429, Fault.DROP: 0, Fault.CUT: 0}.items():
            proxy.add(fault, times=1)
            error = await failure(client.put(path, made))
            assert (error.status, error.transient) == (status, True)

        proxy.add(Fault.HANG, times=1)
        async with client.fork(timeout=0.2) as hasty:
            assert (await failure(hasty.get(path))).reason == "Timeout"

        proxy.clear()
        proxy.add(Fault.LOSE_REPLY, times=1)
        assert (await failure(retrying(lambda: client.post(MAPS, config_map("b"))))).reason == "AlreadyExists"

        proxy.add(Fault.THROTTLE, times=1, seconds=1)
        started = time.monotonic()
        await retrying(lambda: client.get(path))
        assert time.monotonic() - started >= 1

        with proxy.outage() as outage:
            await failure(retrying(lambda: client.get(path), attempts=3))
        assert outage.hits == 3

        lag = proxy.add(Fault.LAG)
        call = asyncio.create_task(client.get(path))
        while not lag.hits:
            await asyncio.sleep(0.01)
        call.cancel()
        proxy.clear()
        assert await client.get(MAPS) != made  # the abandoned reply is not taken for this one's


async def test_the_kubeconfigs_proxy_carries_the_connection(control_plane, tmp_path):
    tunnels = []

    async def pipe(reader, writer):
        while data := await reader.read(65536):
            writer.write(data)
        writer.close()

    async def tunnel(reader, writer):
        tunnels.append((await reader.readuntil(b"\r\n\r\n")).split()[:2])
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", control_plane.port)
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await asyncio.gather(pipe(reader, far_writer), pipe(far_reader, writer), return_exceptions=True)

    async with await asyncio.start_server(tunnel, "127.0.0.1", 0) as server:
        address = {"proxy-url": f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"}
        async with connect(kubeconfig=edited(control_plane.kubeconfig, tmp_path / "c", **address)) as client:
            assert await whoami(client) == "admin"
    assert tunnels == [[b"CONNECT", b"127.0.0.1:%d" % control_plane.port]]


async def test_a_denial_just_after_an_outage_is_not_final(cluster, tmp_path):
    with FaultProxy(cluster.plane.user_kubeconfig("alice"), tmp_path) as proxy:
        async with connect(kubeconfig=proxy.kubeconfig) as client:
            assert (await failure(client.get(MAPS))).status == 403
            with proxy.outage():
                await failure(client.get(MAPS))
            assert (await failure(client.get(MAPS))).transient


async def test_a_renewed_watch_keeps_a_connection_that_no_request_uses(proxy):
    async with connect(kubeconfig=proxy.kubeconfig) as client:
        for _ in range(2):
            await asyncio.gather(client.get(NODES.path()), client.get(NODES.path()))
            async for _chunk in client.stream(NODES.path(), watch=True, timeoutSeconds=1):
                pass
    (watched_on,) = {each.port for each in proxy.requests() if each.is_watch}
    assert watched_on not in {each.port for each in proxy.requests() if not each.is_watch}
