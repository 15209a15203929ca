"""Manifests of Berth's own kinds, in a line each."""

from berth.api.names import API_VERSION
from berth.kube.resources import JOBS

TEMPLATE = {"spec": {"containers": [{"name": "main", "image": "busybox"}]}}


def manifest(kind, name, **spec):
    return {"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": name}, "spec": spec}


def job(name, **spec):
    return manifest("Job", name, **{"template": TEMPLATE, **spec})


def edit(api, name, **spec):
    return api.request("PATCH", JOBS.path("default", name), {"spec": spec})
