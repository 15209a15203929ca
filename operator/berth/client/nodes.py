"""The nodes as the scheduler sees them: their ads, their use, and who has or awaits them."""

import logging
import time
from collections.abc import Iterable
from dataclasses import dataclass

from berth.api import names
from berth.api.fields import nearest
from berth.api.units import CPU, MEMORY, PODS, format_time
from berth.client.changes import together
from berth.client.cluster import list_all, state_if_readable
from berth.core import marks
from berth.core.ads import Author, bind, is_gpu
from berth.core.nodes import Node
from berth.core.restore import restore_nodes
from berth.core.saved_state import read_state
from berth.core.scheduler import Scheduler
from berth.expressions import ERROR, NOW, UNDEFINED, Expression, Value, is_true
from berth.expressions.values import quote_name
from berth.kube import resources
from berth.kube.client import ApiError, Client, Json

log = logging.getLogger(__name__)


@dataclass
class Farm:
    scheduler: Scheduler
    owners: dict[str, Json]  # of the nodes that a job has to itself
    holds: dict[str, Json]
    reservations: dict[str, list[Json]]

    @property
    def nodes(self) -> list[Node]:
        return self.scheduler.cluster.nodes

    def ad(self, node: Node, wanted: Iterable[str] | None = None) -> dict[str, Value]:
        """By each name as it is spelt. Rank is that of a job with no attributes."""
        cluster = self.scheduler.cluster
        names = cluster.attribute_names().values() if wanted is None else wanted
        values = {name: bind(quote_name(name), Author.NODE).value(node, {}, cluster.now) for name in names}
        return {name: value for name, value in values.items() if value is not UNDEFINED}

    def where(self, expression: Expression) -> list[Node]:
        """The node is both MY and TARGET, so a job's requirements and a policy's start can both be tried."""
        known, now = self.scheduler.cluster.attribute_names(), int(self.scheduler.cluster.now)
        for each in expression.references:
            if each.name not in known and each.name != NOW.name:
                close = nearest(each.spelling, known.values())
                log.warning("no node has %s%s", each.spelling, f"; did you mean {close}?" if close else "")
        read = {each.name for each in expression.references if each.name in known}
        found, explained = [], False
        for node in self.nodes:
            ad = self.ad(node, read)
            values = expression.read(ad, ad, now)
            if is_true(result := expression.compute(values)):
                found.append(node)
            elif result is ERROR and not explained:
                explained = True
                log.warning("%s", expression.explain(values) or f"the expression is an error on {node.name}")
        return found

    def summary(self, node: Node) -> Json:
        """Amounts are cores and bytes, of what the node offers once its daemons have their share."""
        room, facts = node.host.room, node.host.facts

        def use(resource: str, scale: int = 1) -> Json:
            offered, used = max(room.get(resource, 0), 0), node.used.get(resource, 0)
            return (
                {"used": used / scale, "total": offered / scale}
                if scale > 1
                else {"used": used, "total": offered}
            )

        taints = [taint for taint in facts.taints if not taint.key.endswith("/unschedulable")]
        state = "Cordoned" if len(taints) < len(facts.taints) else "Ready"
        gpus = [use(resource) for resource in room if is_gpu(resource)]
        return {
            "name": node.name,
            "state": state if facts.ready else "NotReady",
            CPU: use(CPU, 1000),
            "memoryBytes": use(MEMORY),
            "gpus": {part: sum(each[part] for each in gpus) for part in ("used", "total")},
            PODS: node.pods,
            "exclusive": self.owners.get(node.name),
            "hold": self.holds.get(node.name),
            "reservations": self.reservations.get(node.name, []),
            "dedicated": node.host.side.dedicated,
            "policies": [policy.name for policy in node.host.side.policies],
            "taints": [f"{taint.key}:{taint.effect}" for taint in taints],
        }


async def read_farm(client: Client, name: str | None = None, labels: str | None = None) -> Farm:
    """Of all nodes, those with these labels, or the one named."""

    async def nodes() -> list[Json]:
        if name is None:
            return await list_all(client, resources.NODES, labelSelector=labels)
        return [await client.get(resources.NODES.path(None, name))]

    # The nodes go first, as they are what the user asked for and may be refused.
    listed = await together(
        nodes(),
        list_all(client, resources.NODE_POLICIES),
        list_all(client, resources.NODE_RESERVATIONS),
        list_all(client, resources.PODS, fieldSelector=f"{resources.UNFINISHED_PODS},{_on_node(name)}"),
    )
    scheduler, now = Scheduler(), time.time()
    restored = restore_nodes(scheduler, (each for part in listed for each in part), now)
    for problem in restored.problems:
        log.warning("%s", problem)
    taken = {node.name for node in scheduler.cluster.nodes if node.exclusives}
    owners = {
        pod["spec"]["nodeName"]: _job_of(pod)
        for pod in restored.others.values()
        if pod["spec"]["nodeName"] in taken and (mark := marks.mark_of(pod)) and mark.exclusive
    }
    return Farm(scheduler, owners, await _holds(client), _reservations(scheduler, now))


def _on_node(name: str | None) -> str:
    return f"spec.nodeName={name}" if name and resources.is_plain(name) else "spec.nodeName!="


def _job_of(pod: Json) -> Json:
    metadata = pod["metadata"]
    job = (metadata.get("labels") or {}).get(names.JOB_LABEL, metadata["name"])
    return {"namespace": metadata["namespace"], "job": job}


async def _holds(client: Client) -> dict[str, Json]:
    try:
        holds = [hold for each in await state_if_readable(client, "holds") for hold in read_state(each).holds]
    except (ValueError, ApiError) as error:
        log.warning("going on without holds: the ConfigMap %s cannot be read: %s", names.STATE_NAME, error)
        return {}
    return {
        node: {"namespace": hold.namespace, "job": hold.job, "start": format_time(hold.start)}
        for hold in holds
        for node in hold.nodes
    }


def _reservations(scheduler: Scheduler, now: float) -> dict[str, list[Json]]:
    """Each node's windows that are open or still to come. `opens` is None for one that is open."""
    cluster = scheduler.cluster
    found: dict[str, list[Json]] = {}
    for reservation in scheduler.backlog.policy.reservations:
        opens = reservation.window(now).opens
        if opens < float("inf"):
            entry = {"name": reservation.name, "opens": format_time(opens) if opens > now else None}
            for row in reservation.nodes(cluster).nonzero()[0].tolist():
                found.setdefault(cluster.nodes[row].name, []).append(entry)
    return found
