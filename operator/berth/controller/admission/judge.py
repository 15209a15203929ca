"""Decides whether one write may go ahead. A refusal is a BerthError."""

from dataclasses import dataclass

import orjson

from berth.api import names
from berth.api.fields import InvalidError, Manifest
from berth.api.job import parse_job
from berth.api.policies import POLICY_SPECS
from berth.api.units import shorten
from berth.controller.admission import edits
from berth.controller.admission.picture import Picture
from berth.errors import BerthError
from berth.kube.client import Client, retrying
from berth.kube.resources import JOBS

ADMIN_VERB = "administer"  # on jobs.berth.dev; RBAC takes any word as a verb
_ACCESS_REVIEWS = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
_ATTEMPTS = 3


class ForbiddenError(BerthError):
    """The object is well formed, but this user or this cluster's policy may not have it."""


@dataclass(frozen=True)
class Admitted:
    stamp: Manifest  # a merge patch of the spec
    warnings: list[str]


def check_policy(policy: Manifest) -> None:
    POLICY_SPECS[policy["kind"]].parse(policy.get("spec") or {})


class Judge:
    """`user` is a request's userInfo."""

    def __init__(self, client: Client, picture: Picture) -> None:
        self._client = client
        self._picture = picture

    async def create(self, job: Manifest, user: Manifest) -> Admitted:
        stamp = {"user": user["username"], "groups": user.get("groups")}
        return Admitted(stamp, _overruled(job, stamp) + await self._check(_stamped(job, stamp)))

    async def update(self, old: Manifest, job: Manifest, user: Manifest) -> Admitted:
        # Put back rather than refused: the file that made the job lacks the stamp, and must apply again.
        stamp = {field: old["spec"].get(field) for field in edits.IDENTITY}
        warnings = _overruled(job, stamp)
        job = _stamped(job, stamp)
        if changed := edits.changed_fields(old["spec"], job["spec"]):
            await self._require_owner(old, user)
            edits.check_progress(old.get("status") or {}, changed)
            if not changed <= edits.CONTROLS:
                warnings += await self._check(job)
            elif _is_valid(old):
                parse_job(job)
        return Admitted(stamp, warnings)

    async def _check(self, job: Manifest) -> list[str]:
        _check_depth(job)
        review = await self._picture.review(job)
        if review.rejection is not None:
            raise ForbiddenError(review.rejection)
        return review.warnings

    async def _require_owner(self, job: Manifest, user: Manifest) -> None:
        """A job with no stamp runs as its namespace, so it belongs to whoever may write there."""
        owner = job["spec"].get("user")
        if owner in (None, user["username"]) or await self._is_admin(job["metadata"], user):
            return
        raise ForbiddenError(
            f"this job is {shorten(owner)}'s. Only they can change its spec, or an admin "
            f"(who has the verb {ADMIN_VERB} on jobs.{names.GROUP})"
        )

    async def _is_admin(self, metadata: Manifest, user: Manifest) -> bool:
        action = {"verb": ADMIN_VERB, "group": names.GROUP, "resource": JOBS.plural}
        question = {
            "user": user["username"],
            **{key: user.get(key) for key in ("uid", "groups", "extra")},
            "resourceAttributes": action | {key: metadata[key] for key in ("namespace", "name")},
        }
        reply = await retrying(lambda: self._client.post(_ACCESS_REVIEWS, {"spec": question}), _ATTEMPTS)
        return bool(reply["status"]["allowed"])


def _stamped(job: Manifest, stamp: Manifest) -> Manifest:
    """As it would be stored. A request's own status is never stored, so it is not believed."""
    spec = {key: value for key, value in ((job.get("spec") or {}) | stamp).items() if value is not None}
    return {key: job[key] for key in ("apiVersion", "kind", "metadata")} | {"spec": spec}


def _check_depth(job: Manifest) -> None:
    """The operator must be able to write the template into a pod."""
    try:
        orjson.dumps(job)
    except orjson.JSONEncodeError:
        raise InvalidError("spec: is nested too deeply") from None


def _overruled(job: Manifest, stamp: Manifest) -> list[str]:
    spec = job.get("spec") or {}
    return [
        f"spec.{field} is ignored: it is set from the credentials of whoever submits the job"
        for field, value in stamp.items()
        if spec.get(field) and spec[field] != value
    ]


def _is_valid(job: Manifest) -> bool:
    try:
        parse_job(job)
    except InvalidError:
        return False
    return True
