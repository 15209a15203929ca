"""Users who hold Kubernetes' own roles, with what the chart adds to them."""

import contextlib

from berth.kube.errors import ApiError
from berth.sandbox.api import Api

RBAC = "rbac.authorization.k8s.io"


def bind(cluster, user, role, namespace=None):
    """Grants a ClusterRole, in one namespace or in all."""
    cluster.create(
        {
            "apiVersion": f"{RBAC}/v1",
            "kind": "RoleBinding" if namespace else "ClusterRoleBinding",
            "metadata": {"name": f"{user}-{role}", **({"namespace": namespace} if namespace else {})},
            "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": role},
            "subjects": [{"apiGroup": RBAC, "kind": "User", "name": user}],
        }
    )


def may(cluster, user, verb, resource, namespace=None, name=None):
    """`resource` is as in `kubectl auth can-i`: pods, jobs.berth.dev, jobs.berth.dev/status."""
    kind, _, subresource = resource.partition("/")
    plural, _, group = kind.partition(".")
    action = {"verb": verb, "group": group, "resource": plural, "subresource": subresource}
    spec = {"user": user, "resourceAttributes": action | {"namespace": namespace, "name": name}}
    reply = cluster.api.request("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", {"spec": spec})
    return reply["status"]["allowed"]


@contextlib.contextmanager
def acting_as(cluster, user, groups=()):
    """A client with that user's credentials, and their kubeconfig as `kubeconfig`."""
    kubeconfig = cluster.plane.user_kubeconfig(user, groups)
    with contextlib.closing(Api(kubeconfig)) as api:
        api.kubeconfig = kubeconfig
        yield api


def refusal(request, *arguments, **keywords):
    """The ApiError of a request that must fail."""
    try:
        request(*arguments, **keywords)
    except ApiError as error:
        return error
    raise AssertionError("the request was allowed")
