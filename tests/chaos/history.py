"""Records every write that the API server makes, in order and with no gap.

A watch through the API server cannot resume across that server's restart, so this watches the log behind
it, in etcd. A revision there is a resourceVersion, and as revisions are consecutive, a gap cannot hide.

    python -m tests.chaos.history FILE WORD...     prints the writes whose keys have any of the words
"""

import base64
import collections
import subprocess
import sys
import threading
import time

import orjson

from tests.chaos.audit.facts import Write

# So that the log can be read without Kubernetes' protobuf types, and only a fault compacts it.
APISERVER_FLAGS = ("--storage-media-type=application/json", "--etcd-compaction-interval=0")

_KINDS = {
    "pods": "Pod",
    "minions": "Node",
    "events": "Event",
    "leases": "Lease",
    "configmaps": "ConfigMap",
    "mutatingwebhookconfigurations": "Webhook",
    "berth.dev/jobs": "Job",
    "berth.dev/joblimits": "JobLimit",
    "berth.dev/nodepolicies": "NodePolicy",
}


class Recorder:
    """Appends to `path`, and keeps the latest of each object for the harness to choose victims from."""

    def __init__(self, plane, path):
        self.path = path
        self.revision = 1
        self.gaps = []
        self.tasks_finished = collections.Counter()  # by Job's UID, deleted ones too
        self._plane = plane
        self._latest = collections.defaultdict(dict)
        self._file = path.open("wb")
        self._process = subprocess.Popen(
            plane.etcdctl_command("watch", "--prefix", "", "--rev=2", "--write-out=json"),
            cwd=plane.folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            process_group=plane.supervisor.group,
        )
        self._thread = threading.Thread(target=self._follow, name="recorder", daemon=True)
        self._thread.start()

    def all(self, kind):
        return list(self._latest[kind].values())

    def get(self, kind, key):
        return self._latest[kind].get(key)

    def catch_up(self):
        """Returns the revision up to which the history is now whole."""
        revision = self._plane.revision()
        self._plane.supervisor.wait_until(lambda: self.revision >= revision, "the recorder")
        return revision

    def writes(self):
        last = self.catch_up()
        assert not self.gaps, f"the history lacks the revisions {self.gaps}"
        self._file.flush()
        return read(self.path, last)

    def close(self):
        self._process.kill()
        self._process.wait()
        self._thread.join()
        self._process.stdout.close()
        self._file.close()

    def _follow(self):
        for line in self._process.stdout:
            for event in orjson.loads(line)["Events"] or () if line.endswith(b"\n") else ():
                revision = event["kv"]["mod_revision"]
                if revision not in (self.revision, self.revision + 1):
                    self.gaps.append((self.revision, revision))
                self._record(revision, event["kv"])
                self.revision = revision

    def _record(self, revision, stored):
        path = base64.b64decode(stored["key"]).decode().removeprefix("/registry/")
        prefix = "/".join(path.split("/")[: 2 if path.startswith("berth.dev/") else 1])
        if (kind := _KINDS.get(prefix)) is None:
            return
        key, value = path.removeprefix(f"{prefix}/"), None
        if "value" in stored:
            value = self._latest[kind][key] = orjson.loads(base64.b64decode(stored["value"]))
            value["metadata"].pop("managedFields", None)
            if kind == "Job" and (tasks := value.get("status", {}).get("tasks")):
                self.tasks_finished[value["metadata"]["uid"]] = tasks["succeeded"] + tasks["failed"]
        else:
            self._latest[kind].pop(key, None)
        self._file.write(orjson.dumps([revision, time.time(), kind, key, value]) + b"\n")


def read(path, last=sys.maxsize):
    with open(path, "rb") as file:
        for line in file:
            if not line.endswith(b"\n") or (write := Write(*orjson.loads(line))).revision > last:
                return
            yield write


def _summary(write):
    if write.value is None:
        return "gone"
    metadata, spec, status = (write.value.get(part) or {} for part in ("metadata", "spec", "status"))
    shown = {key: metadata.get(key) for key in ("deletionGracePeriodSeconds", "finalizers")}
    shown |= {"uid": metadata["uid"][:5], "launch": metadata.get("annotations", {}).get("berth.dev/launch")}
    shown |= {key: spec.get(key) for key in ("nodeName", "taints", "unschedulable", "holderIdentity", "max")}
    fields = ("phase", "state", "reason", "message", "finishedIndexes", "retrying", "disruption")
    shown |= {key: status.get(key) for key in fields}
    return " ".join(f"{key}={value}" for key, value in shown.items() if value is not None)


if __name__ == "__main__":
    for each in read(sys.argv[1]):
        if each.kind != "Event" and any(word in f"{each.kind}/{each.key}" for word in sys.argv[2:]):
            clock = time.strftime("%H:%M:%S", time.localtime(each.time)) + f"{each.time % 1:.2f}"[1:]
            print(each.revision, clock, each.kind, each.key, _summary(each))
