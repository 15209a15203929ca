"""Puts the picture, the judge and the server together under kopf."""

import asyncio
import contextlib
import gc
import logging
from collections.abc import Iterator
from http import HTTPStatus
from typing import Any

import kopf

from berth.api import names
from berth.controller.admission.judge import ForbiddenError, Judge, check_policy
from berth.controller.admission.picture import Picture
from berth.controller.admission.server import REQUEST, Server
from berth.controller.hosting import kopf_settings, logged_in_registry, run_kopf
from berth.errors import BerthError
from berth.kube.client import ApiError, Client
from berth.kube.errors import one_line
from berth.kube.resources import JOBS, POLICIES

MAX_WARNINGS = 10


async def serve(client: Client, server: Server) -> None:
    """Until SIGTERM or SIGINT. The port opens only once the nodes and policies are listed."""
    picture = Picture(client)
    try:
        async with asyncio.TaskGroup() as group:
            watches = [group.create_task(mirror.run()) for mirror in picture.mirrors]
            for mirror in picture.mirrors:
                await mirror.listed.wait()
            gc.freeze()  # the nodes are here to stay, and need not be searched for cycles
            await _run_kopf(_handlers(client, Judge(client, picture)), server)
            for watch in watches:
                watch.cancel()
    except* BerthError as errors:
        raise errors.exceptions[0] from None


async def _run_kopf(registry: kopf.OperatorRegistry, server: Server) -> None:
    settings = kopf_settings()
    settings.admission.server = server
    # kopf logs each refusal as an error, and only a fault of ours is one.
    logging.getLogger("kopf.objects").addFilter(lambda record: record.exc_info is not None)
    await run_kopf(registry, settings)


def _handlers(client: Client, judge: Judge) -> kopf.OperatorRegistry:
    registry = logged_in_registry(client)

    @kopf.on.mutate(names.GROUP, names.VERSION, JOBS.plural, registry=registry)
    async def admit_job(*, patch: kopf.Patch, warnings: list[str], **_: Any) -> None:
        request = REQUEST.get()
        job, old, user = request["object"], request.get("oldObject"), request["userInfo"]
        with _refusals():
            admitted = await (judge.create(job, user) if old is None else judge.update(old, job, user))
        patch["spec"] = admitted.stamp
        warnings.extend(map(one_line, admitted.warnings[:MAX_WARNINGS]))

    async def admit_policy(**_: Any) -> None:
        with _refusals():
            check_policy(REQUEST.get()["object"])

    for resource in POLICIES:
        kopf.on.mutate(names.GROUP, names.VERSION, resource.plural, registry=registry)(admit_policy)
    return registry


@contextlib.contextmanager
def _refusals() -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        message = f"cannot tell whether you are an admin: {error}"
        raise kopf.AdmissionError(message, HTTPStatus.INTERNAL_SERVER_ERROR.value) from None
    except BerthError as error:
        code = HTTPStatus.FORBIDDEN if isinstance(error, ForbiddenError) else HTTPStatus.BAD_REQUEST
        raise kopf.AdmissionError(str(error), code.value) from None
