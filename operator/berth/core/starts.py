"""Turns a placement into the attempt that the caller must launch."""

from berth.api.units import Amounts, shared
from berth.core.demand import Grant
from berth.core.grants import occupant_for
from berth.core.jobs import Attempt
from berth.core.lines import Line
from berth.core.nodes import Node
from berth.core.search import Placement
from berth.core.shapes import Shape


def attempt_for(line: Line, placement: Placement) -> Attempt:
    """For the line's first task."""
    batch, shape, grant = line.batches[0], line.shape, placement.grant
    job, unbound = batch.job, shape.situation.storage.unbound
    nodes = [shape.cluster.nodes[row] for row in placement.rows]
    attempt = Attempt(
        job=job,
        position=job.next_position(batch),
        number=batch.history.attempts + 1,
        owner=line.owner,
        grant=grant,
        counters=shape.counters,
        started=shape.cluster.now,
        walltime=line.walltime,
        occupants=[occupant_for(line, grant, node) for node in nodes],
        accounts=None if shape.elastic else line.accounts,
        requests=_requests(shape, grant, nodes[0]),
        limits_memory=shape.demand.limits_memory,
        under_ratio=shape.demand.ratio is not None,
        delegated=not job.plain and bool(unbound or shape.rules.claims_devices),
        provision=unbound if job.plain else (),
    )
    assert job.submission is not None
    pod = job.submission.identity(attempt.index)
    for occupant in attempt.occupants:
        occupant.pod = pod
    return attempt


def _requests(shape: Shape, grant: Grant, node: Node) -> Amounts:
    """Of the first container. Consumables exist only in Berth's accounts."""
    requests = shape.demand.first_container(grant) if shape.elastic else shape.demand.least_requests
    offered = node.host.facts.allocatable
    if requests.keys() <= offered.keys():
        return requests
    return shared({name: amount for name, amount in requests.items() if name in offered})
