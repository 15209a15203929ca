"""The nodes and policies against which admission judges a Job, kept in the same core as the operator's."""

import asyncio
import contextlib
import time
from functools import partial

from berth.api.fields import Manifest
from berth.api.job import parse_job
from berth.core.scheduler import Review, Scheduler
from berth.kube.client import ApiError, Client
from berth.kube.resources import NODES, POLICIES, Resource
from berth.kube.watch import Mirror

CATCH_UP_SECONDS = 3.0
_POLL_SECONDS = 0.01


class Picture:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._scheduler = Scheduler()
        self._node_names: dict[str, str] = {}  # by uid
        self._policies: dict[Resource, dict[str, tuple[str, int]]] = {each: {} for each in POLICIES}
        self.mirrors = [Mirror(client, NODES, self._set_node, self._remove_node)] + [
            Mirror(client, each, partial(self._set_policy, each), partial(self._remove_policy, each))
            for each in POLICIES
        ]

    async def review(self, job: Manifest) -> Review:
        """Raises InvalidError."""
        review = self._scheduler.review(job, time.time())
        if review.rejection is None:
            return review
        parse_job(job)  # to tell a malformed job from one that policy rejects
        # One file may hold a Queue and then its first Job, which can get here before the watch's event.
        with contextlib.suppress(TimeoutError, ApiError):
            async with asyncio.timeout(CATCH_UP_SECONDS):
                for resource in POLICIES:
                    await self._catch_up(resource)
        return self._scheduler.review(job, time.time())

    async def _catch_up(self, resource: Resource) -> None:
        """Wait until the mirror is at least as new as a list made now."""
        known = self._policies[resource]
        before = set(known)
        listed = {
            each["metadata"]["uid"]: each["metadata"]["generation"]
            async for page in self._client.pages(resource, metadata_only=True)
            for each in page
        }
        gone = before - listed.keys()
        while gone & known.keys() or any(known.get(uid, ("", 0))[1] < at for uid, at in listed.items()):
            await asyncio.sleep(_POLL_SECONDS)

    def _set_node(self, node: Manifest) -> None:
        self._node_names[node["metadata"]["uid"]] = node["metadata"]["name"]
        self._scheduler.set_node(node)

    def _remove_node(self, uid: str, _last: Manifest | None) -> None:
        self._scheduler.remove_node(self._node_names.pop(uid))

    def _set_policy(self, resource: Resource, policy: Manifest) -> None:
        metadata, known = policy["metadata"], self._policies[resource]
        version = (metadata["name"], metadata["generation"])
        if known.get(metadata["uid"]) != version:  # and not just a new status
            known[metadata["uid"]] = version
            self._scheduler.set_policy(policy | {"kind": resource.kind})

    def _remove_policy(self, resource: Resource, uid: str, _last: Manifest | None) -> None:
        name, _ = self._policies[resource].pop(uid)
        self._scheduler.remove_policy(resource.kind, name)
