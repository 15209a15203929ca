"""Where each kind of object lives in the API. They are known, so no time goes on discovery."""

from dataclasses import dataclass
from urllib.parse import quote

from berth.errors import BerthError

BERTH_GROUP_VERSION = "berth.dev/v1alpha1"


@dataclass(frozen=True, slots=True)
class Resource:
    group_version: str
    plural: str
    kind: str
    namespaced: bool

    def path(self, namespace: str | None = None, name: str | None = None, sub: str | None = None) -> str:
        """The URL path of the collection, of one object, or of its subresource.

        With no namespace it is the collection of all namespaces. A cluster-wide kind ignores the namespace.
        """
        path = "/api/v1" if self.group_version == "v1" else f"/apis/{self.group_version}"
        if self.namespaced and namespace is not None:
            path += f"/namespaces/{_segment(namespace)}"
        path += f"/{self.plural}"
        if name is not None:
            path += f"/{_segment(name)}"
        return f"{path}/{sub}" if sub else path


def is_plain(name: str) -> bool:
    """Whether a field selector can take the name as it is."""
    return name.replace("-", "").replace(".", "").isalnum()


def _segment(name: str) -> str:
    # These would address the whole collection, or something else again.
    if name in ("", ".", "..") or "/" in name:
        raise BerthError(f"{name!r} is not a valid name")
    return quote(name, safe="", errors="surrogateescape")


PODS = Resource("v1", "pods", "Pod", True)
NODES = Resource("v1", "nodes", "Node", False)
NAMESPACES = Resource("v1", "namespaces", "Namespace", False)
EVENTS = Resource("v1", "events", "Event", True)
SERVICES = Resource("v1", "services", "Service", True)
CONFIG_MAPS = Resource("v1", "configmaps", "ConfigMap", True)
PVCS = Resource("v1", "persistentvolumeclaims", "PersistentVolumeClaim", True)
PVS = Resource("v1", "persistentvolumes", "PersistentVolume", False)
STORAGE_CLASSES = Resource("storage.k8s.io/v1", "storageclasses", "StorageClass", False)
LEASES = Resource("coordination.k8s.io/v1", "leases", "Lease", True)
CRDS = Resource("apiextensions.k8s.io/v1", "customresourcedefinitions", "CustomResourceDefinition", False)

JOBS = Resource(BERTH_GROUP_VERSION, "jobs", "Job", True)
NODE_POLICIES = Resource(BERTH_GROUP_VERSION, "nodepolicies", "NodePolicy", False)
QUEUES = Resource(BERTH_GROUP_VERSION, "queues", "Queue", False)
JOB_LIMITS = Resource(BERTH_GROUP_VERSION, "joblimits", "JobLimit", False)
NODE_RESERVATIONS = Resource(BERTH_GROUP_VERSION, "nodereservations", "NodeReservation", False)
POLICIES = (NODE_POLICIES, QUEUES, JOB_LIMITS, NODE_RESERVATIONS)
BY_KIND = {each.kind: each for each in list(globals().values()) if isinstance(each, Resource)}

UNFINISHED_PODS = "status.phase!=Succeeded,status.phase!=Failed"  # a field selector
