"""Runs `berth` as a user does: piped, at a terminal, or in the background."""

import contextlib
import json
import os
import pty
import ssl
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

from click.testing import CliRunner

from berth.cli.main import main
from tests.support import users

BERTH = [sys.executable, "-m", "berth"]
FOREVER = ("--", "sleep", "3000")


def berth(kubeconfig, *words, input=None):
    environment = {"KUBECONFIG": str(kubeconfig)}
    return CliRunner().invoke(main, list(map(str, words)), input, environment, catch_exceptions=False)


class Shell:
    def __init__(self, cluster, namespace, kubeconfig):
        self.cluster, self.namespace, self.kubeconfig = cluster, namespace, kubeconfig
        self.environment = os.environ | {"KUBECONFIG": str(kubeconfig)}

    def as_member(self, user):
        """Someone who has the edit role in the namespace, and nothing else."""
        users.bind(self.cluster, user, "berth-edit", self.namespace)
        self.cluster.wait_for(
            lambda: users.may(self.cluster, user, "create", "jobs.berth.dev", self.namespace), "the role"
        )
        return Shell(
            self.cluster, self.namespace, self.cluster.plane.user_kubeconfig(user, (), self.namespace)
        )

    def run(self, *words):
        return berth(self.kubeconfig, *words)

    def out(self, *words):
        result = self.run(*words)
        assert result.exit_code == 0, result.stderr
        return result.stdout

    def data(self, *words):
        return json.loads(self.out(*words, "-o", "json"))

    def table(self, *words):
        """Each row by its first cell. The last column may hold spaces."""
        header, *lines = self.out(*words).splitlines()
        headings = header.split()
        rows = [dict(zip(headings, line.split(None, len(headings) - 1), strict=True)) for line in lines]
        return {row[headings[0]]: row for row in rows}

    def submit(self, name, until, *words):
        """Returns once the job has that state or reason."""
        self.out("submit", "--name", name, *words)
        self.until(name, until)

    def status(self, name):
        return self.cluster.status("bjob", name, self.namespace)

    def until(self, name, wanted):
        self.cluster.wait_for(
            lambda: wanted in map(self.status(name).get, ("state", "reason")), f"{name} to be {wanted}"
        )

    @contextlib.contextmanager
    def background(self, *words):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with subprocess.Popen([*BERTH, *words], env=self.environment, text=True, **pipes) as process:
            try:
                yield process
            finally:
                process.kill()

    def at_terminal(self, *words):
        """All that the screen is sent."""
        ours, theirs = pty.openpty()
        environment = self.environment | {"NO_COLOR": "", "PYTHONIOENCODING": "utf-8"}
        with subprocess.Popen([*BERTH, *words], env=environment, stdout=theirs, stderr=theirs):
            os.close(theirs)
            sent = b""
            with contextlib.suppress(OSError), open(ours, "rb", buffering=0) as screen:  # EIO at the end
                while chunk := screen.read(4096):
                    sent += chunk
        return sent.decode()


class LogServer(ThreadingHTTPServer):
    """The kubelet's log endpoint, which simulated nodes lack. Every pod prints `one` and `two`.

    A stream that follows breaks off after the first line, as when a log is rotated.
    """

    def __init__(self, plane):
        super().__init__(("127.0.0.1", 0), _LogHandler)
        pair, path = plane.authority.server([]), plane.folder / "log-server.pem"
        path.write_bytes(pair.certificate + pair.key)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(path)
        self.socket = context.wrap_socket(self.socket, server_side=True)
        self.node_status = {
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": self.server_port}},
        }
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()


class _LogHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        query = parse_qs(urlsplit(self.path).query)
        lines = [b"2030-01-01T00:00:00.100000000Z one\n", b"2030-01-01T00:00:00.200000000Z two\n"]
        lines = lines[-int(query.get("tailLines", [2])[0]) :]
        self.send_response(200)
        self.end_headers()
        self.wfile.writelines(lines[:1] if "follow" in query else lines)

    def log_message(self, *_):
        pass
