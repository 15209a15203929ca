"""Puts a control plane back as it was, in a fraction of the time that a new one would take."""

import time

from berth.kube.errors import ApiError

# Besides the CRDs, these are what the API server keeps for itself.
_KEPT = {"customresourcedefinitions", "apiservices", "endpoints", "ipaddresses", "servicecidrs"}
_SECONDS = 120


class Baseline:
    """What exists when it is made. `restore` removes whatever has come since, outside kube-system."""

    def __init__(self, plane):
        self._plane = plane
        self._children = list(plane.children)
        found = self._list(self._resources())
        self._uids = {metadata["uid"] for _, metadata in found}
        self._namespace_labels = {
            metadata["name"]: metadata["labels"]
            for resource, metadata in found
            if resource.kind == "Namespace"
        }

    def restore(self):
        self._restore_children()
        found = self._list(self._resources())
        self._restore_labels([metadata for resource, metadata in found if resource.kind == "Namespace"])
        deadline = time.monotonic() + _SECONDS
        while extra := [pair for pair in found if self._is_extra(*pair)]:
            assert time.monotonic() < deadline, f"could not remove {extra[:5]}"
            earliest = min(_stage(*pair) for pair in extra)
            self._remove([pair for pair in extra if _stage(*pair) == earliest])
            # Controllers may have made more pods meanwhile.
            found = self._list({resource for resource, _ in extra} | {self._plane.api.resource("pods")})

    def _restore_children(self):
        children = self._plane.children
        for name in [name for name in children if name not in self._children]:
            children[name].kill()
            children.pop(name).log.unlink()
        for child in children.values():
            child.resume()
        if ended := [name for name in self._children if not children[name].running]:
            self._plane.restart(*ended)

    def _restore_labels(self, namespaces):
        for metadata in namespaces:
            labels = self._namespace_labels.get(metadata["name"], metadata["labels"])
            if labels != metadata["labels"]:
                patch = {"metadata": {"labels": dict.fromkeys(metadata["labels"]) | labels}}
                self._plane.api.request("PATCH", f"/api/v1/namespaces/{metadata['name']}", patch)

    def _resources(self):
        return [
            resource
            for resource, verbs in self._plane.api.discover().items()
            if {"list", "delete"} <= set(verbs) and resource.plural not in _KEPT
            if resource.group_version != "events.k8s.io/v1"  # a second view of the core group's events
        ]

    def _list(self, resources):
        replies = self._plane.api.request_all([("GET", resource.path(), None) for resource in resources])
        return [
            (resource, each["metadata"])
            for resource, reply in zip(resources, replies, strict=True)
            if not isinstance(reply, ApiError)  # a test may have removed a CRD of its own
            for each in reply["items"]
        ]

    def _is_extra(self, resource, metadata):
        if metadata["uid"] in self._uids or metadata.get("namespace") == "kube-system":
            return False
        return (resource.kind, metadata["name"]) != ("ServiceAccount", "default") or (
            metadata["namespace"] not in self._namespace_labels
        )

    def _remove(self, extra):
        """Refusals are left to the next round, which lists again."""
        options = {"gracePeriodSeconds": 0, "propagationPolicy": "Background"}
        deletions, releases = [], []
        for resource, metadata in extra:
            path = resource.path(metadata.get("namespace"), metadata["name"])
            deletions.append(("DELETE", path, options))
            if metadata.get("finalizers"):
                releases.append(("PATCH", path, {"metadata": {"finalizers": None}}))
            if resource.kind == "Namespace":  # empty by now, and its controller would wait five seconds
                releases.append(
                    ("PUT", f"{path}/finalize", {"metadata": {"name": metadata["name"]}, "spec": {}})
                )
        self._plane.api.request_all(deletions)
        self._plane.api.request_all(releases)


def _stage(resource, metadata):
    """A webhook whose server has gone would refuse the other writes. A namespace goes once it is empty."""
    if resource.group_version == "admissionregistration.k8s.io/v1":
        return 0
    comes_back = (resource.kind, metadata["name"]) == ("ServiceAccount", "default")
    return 2 if resource.kind == "Namespace" or comes_back else 1
