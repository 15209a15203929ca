"""Finds the cluster and the credentials for it, as kubectl would.

The `kubernetes` library reads kubeconfigs and runs credential plugins. This module adds what the library
leaves out or does otherwise: the first file's current context wins, empty files are skipped, a plugin that
fails is an error rather than an anonymous login, and `as` impersonates.
"""

import base64
import functools
import math
import os
import ssl
import time
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from urllib.parse import urlsplit

from berth.errors import BerthError
from berth.kube.errors import ConfigError, LoginError, one_line

REREAD_SECONDS = 60.0  # token and certificate files rotate without notice
_NAMESPACE_FILE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


@dataclass(frozen=True)
class Config:
    server: str
    context: str | None  # None inside a pod
    namespace: str
    headers: tuple[tuple[str, str], ...] = field(repr=False)
    tls: ssl.SSLContext
    server_name: str | None
    proxy: str | None
    fresh_for: float  # seconds until the credentials should be loaded again


def load(context: str | None = None, kubeconfig: str | os.PathLike[str] | None = None) -> Config:
    """Read `kubeconfig`, else $KUBECONFIG, else ~/.kube/config, else the pod's service account.

    It blocks while a credential plugin runs.
    """
    wanted = os.fspath(kubeconfig or os.environ.get("KUBECONFIG") or "~/.kube/config")
    try:
        candidates = [Path(name).expanduser() for name in wanted.split(os.pathsep)]
        if paths := [path for path in candidates if path.is_file() and path.stat().st_size]:
            return _from_kubeconfig(paths, context)
        if not (kubeconfig or context) and os.environ.get("KUBERNETES_SERVICE_HOST"):
            wanted = "the pod's service account"
            return _from_service_account()
    except BerthError:
        raise
    except Exception as error:  # the library lets YAML, OS, type and key errors through
        raise ConfigError(one_line(f"cannot use {wanted}: {_describe(error)}")) from error
    raise ConfigError(
        one_line(f"no kubeconfig at {wanted}: set KUBECONFIG, pass --kubeconfig, or try `berth sandbox`")
    )


def _describe(error: Exception) -> str:
    if mark := getattr(error, "problem_mark", None):  # YAML's own message quotes the line, secrets and all
        return f"line {mark.line + 1} is not valid YAML"
    if isinstance(error, (TypeError, AttributeError, KeyError)):
        return "it is not a kubeconfig"
    return str(error)


def _settings() -> SimpleNamespace:
    """What the library's loaders fill in."""
    unset = dict.fromkeys(["host", "ssl_ca_cert", "cert_file", "key_file", "tls_server_name", "proxy"])
    return SimpleNamespace(api_key={}, verify_ssl=True, **unset)


def _from_service_account() -> Config:
    from kubernetes.config import incluster_config

    library: Any = incluster_config
    settings = _settings()
    library.load_incluster_config(settings, try_refresh_token=False)
    namespace = _NAMESPACE_FILE.read_text().strip() if _NAMESPACE_FILE.exists() else "default"
    return _finish(settings, None, namespace, [], REREAD_SECONDS)


def _from_kubeconfig(paths: list[Path], context: str | None) -> Config:
    from kubernetes.config import kube_config

    library: Any = kube_config
    files = library.KubeConfigMerger(os.pathsep.join(map(str, paths)))
    merged = files.config
    context = context or next(
        filter(None, (file.get("current-context") for file in files.config_files.values())), None
    )
    if not context:
        raise ConfigError("the kubeconfig has no current context: pass --context")
    entry = merged["contexts"].get_with_name(context, safe=True)
    if entry is None:
        raise ConfigError(f"the kubeconfig has no context {context!r}")
    chosen = entry["context"].value
    cluster = merged["clusters"].get_with_name(chosen["cluster"])["cluster"]
    user_entry = merged["users"].get_with_name(chosen.get("user"), safe=True)
    user = (user_entry and user_entry.safe_get("user")) or {}

    fresh_for = REREAD_SECONDS
    if user.get("exec") and not (user.get("token") or user.get("tokenFile")):
        credentials, fresh_for = _run_plugin(library, user_entry["user"], cluster)
        # A copy, since the library may save the files and a plugin's secrets do not belong in them.
        user_entry.value = {"name": chosen["user"], "user": user | credentials}
        del user_entry.value["user"]["exec"]
    settings = _settings()
    loader = library.KubeConfigLoader(
        merged, context, config_base_path=None, config_persister=files.save_changes
    )
    loader.load_and_set(settings)
    namespace = chosen.get("namespace") or "default"
    return _finish(settings, context, namespace, _impersonation(user), fresh_for)


def _run_plugin(library: Any, user: Any, cluster: Any) -> tuple[dict[str, str], float]:
    """The plugin's credentials as kubeconfig fields, and how long to keep them."""
    plugin = user["exec"]
    folder = os.path.dirname(os.path.abspath(user.path))
    try:
        status = library.ExecProvider(plugin, folder, cluster).run()
        if status.get("token"):
            credentials = {"token": status["token"]}
        else:
            credentials = {
                "client-certificate-data": base64.b64encode(
                    status["clientCertificateData"].encode()
                ).decode(),
                "client-key-data": base64.b64encode(status["clientKeyData"].encode()).decode(),
            }
    except (library.ConfigException, OSError, KeyError) as error:
        cause = "it gave no token or certificate" if isinstance(error, KeyError) else error
        command = plugin.safe_get("command")
        raise LoginError(one_line(f"cannot log in to the cluster with {command}: {cause}")) from error
    if not (expiry := status.get("expirationTimestamp")):
        return credentials, math.inf
    return credentials, 0.9 * (datetime.fromisoformat(expiry).timestamp() - time.time())


def _impersonation(user: dict[str, Any]) -> list[tuple[str, str]]:
    headers = [("Impersonate-User", user.get("as")), ("Impersonate-Uid", user.get("as-uid"))]
    headers += [("Impersonate-Group", group) for group in user.get("as-groups") or ()]
    return [(name, str(value)) for name, value in headers if value]


def _finish(
    settings: SimpleNamespace,
    context: str | None,
    namespace: str,
    headers: list[tuple[str, str]],
    fresh_for: float,
) -> Config:
    server = urlsplit(settings.host or "")
    if server.scheme not in ("http", "https") or not server.hostname:
        raise ConfigError(f"the kubeconfig's server {settings.host!r} is not an https:// address")
    if token := settings.api_key.get("BearerToken"):
        headers.append(("Authorization", token.strip()))
    loopback = server.hostname in _LOOPBACK
    # On a short wire, compressing a list costs both ends more than sending it.
    headers.append(("Accept-Encoding", "identity" if loopback or context is None else "gzip"))
    proxy = settings.proxy or (None if loopback else _proxy_from_environment(settings.host))
    if proxy and proxy.startswith("socks"):
        raise ConfigError("SOCKS proxies are not supported: use an HTTP proxy or a port forward")
    files = (settings.ssl_ca_cert, settings.cert_file, settings.key_file)
    contents = tuple(Path(file).read_bytes() for file in files if file)
    return Config(
        server=settings.host,
        context=context,
        namespace=str(namespace),
        headers=tuple(headers),
        tls=_tls(*files, verify=settings.verify_ssl and server.scheme == "https", contents=contents),
        server_name=(settings.tls_server_name or None) if server.scheme == "https" else None,
        proxy=proxy,
        fresh_for=fresh_for,
    )


def _proxy_from_environment(server: str) -> str | None:
    from requests.utils import get_environ_proxies  # unlike urllib, it understands a CIDR in NO_PROXY

    proxy = get_environ_proxies(server).get(urlsplit(server).scheme)
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy


@functools.lru_cache(maxsize=4)
def _tls(
    authority: str | None, cert: str | None, key: str | None, *, verify: bool, contents: tuple[bytes, ...]
) -> ssl.SSLContext:
    """Cached by the files' contents: connections are pooled by context, so they last until one rotates."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if not verify:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    elif authority:
        context.load_verify_locations(authority)
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # the authority may be an intermediate
    else:
        context.load_default_certs()
    if cert:
        context.load_cert_chain(cert, key)
    return context
