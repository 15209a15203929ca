"""Drives `berth submit` as a user does, and runs what it builds as a kubelet would."""

import json
import os
import re
import subprocess
import tempfile

from click.testing import CliRunner

from berth import expressions
from berth.cli.main import main

JOB_ID = 77


class Desk:
    def __init__(self, folder, site_file):
        self.folder = folder
        self.site_file = site_file
        self.notes = ""

    def site(self, **keys):
        self.site_file.write_text(json.dumps({"image": "busybox", **keys}))

    def share(self, **keys):
        self.site(volumes=[{"path": str(self.folder), "source": {"hostPath": {"path": "/x"}}}], **keys)

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    def read(self, name):
        return (self.folder / name).read_text()

    def berth(self, *words):
        result = CliRunner().invoke(main, ["submit", *map(str, words)], catch_exceptions=False)
        self.notes = result.stderr
        return result

    def jobs(self, script, *words):
        if script is not None:
            words = (self.write("job", script).name, *words)
        result = self.berth("--dry-run", "-o", "json", *words)
        assert result.exit_code == 0, result.stderr
        listed = json.loads(result.stdout)
        assert listed["kind"] == "List"
        return listed["items"]

    def spec(self, script, *words):
        (job,) = self.jobs(script, *words)
        return job["spec"]

    def asks(self, script, *words):
        """The spec without its template, and with its reservations beside the other fields."""
        spec = self.spec(script, *words)
        return {
            **{key: value for key, value in spec.items() if key not in ("template", "reservations")},
            **spec.get("reservations", {}),
        }

    def refusal(self, script, *words):
        if script is not None:
            words = (self.write("job", script).name, *words)
        result = self.berth("--dry-run", *words)
        assert (result.exit_code, result.stdout) == (1, "")
        return result.stderr

    def start(self, spec, index=0, rank=0, shell=None, cores=None):
        (container,) = spec["template"]["spec"]["containers"]
        nodes = spec.get("nodes", 1)
        variables = {
            "BERTH_JOB": "job",
            "BERTH_JOB_ID": str(JOB_ID),
            "BERTH_INDEX": str(index),
            "BERTH_ATTEMPT": "1",
            "BERTH_RANK": str(rank),
            "BERTH_NODES": str(nodes),
            "BERTH_HOSTS": ",".join(f"h{number}.job" for number in range(nodes)),
            "BERTH_CPUS": str(cores or spec.get("reservations", {}).get("cpu", 1)),
            "BERTH_MEMORY_MB": "64",
        }
        for each in container.get("env", ()):
            variables[each["name"]] = expand(each["value"], variables)
        words = [expand(word, variables) for word in container["command"] + container.get("args", [])]
        root = tempfile.mkdtemp(dir=self.folder.parent)
        return subprocess.Popen(
            [*shell, *words[1:]] if shell else words,
            env={"PATH": os.defpath, "TMPDIR": root, **variables},
            cwd=container.get("workingDir", root),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )

    def run(self, spec, *arguments, status=0, **keywords):
        """The pod's log."""
        process = self.start(spec, *arguments, **keywords)
        log = process.communicate(timeout=60)[0]
        assert process.returncode == status, log
        return log


def expand(text, variables):
    """Kubernetes' expansion, which works on bytes and so garbles a $ before a wide character."""

    def replace(match):
        if match[0] == b"$$":
            return b"$"
        if match[1] is not None:
            return variables.get(match[1].decode(), match[0].decode()).encode()
        return match[0].decode("latin-1").encode()

    return re.sub(rb"\$\(([^)]*)\)|\$.", replace, text.encode(), flags=re.DOTALL).decode(errors="replace")


def admits(spec, **node):
    ad = {name.lower(): expressions.to_value(value) for name, value in node.items()}
    return expressions.is_true(expressions.parse(spec["requirements"]).evaluate({}, ad, 0))
