"""The smallest change that would start a waiting job now. Each candidate is put to the real search."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from berth.api.units import CORE, CPU, MEMORY, MIB, PODS, Span, format_amount, format_duration
from berth.core.demand import Demand, freeze
from berth.core.holds import Holds
from berth.core.limits import Budget
from berth.core.lines import Line
from berth.core.search import Search
from berth.core.shapes import Shape, Test

_CLAUSES_TRIED = 10


def suggest(line: Line, budget: Budget, holds: Holds) -> str | None:
    for change, variant in _variants(line, budget, holds):
        if budget.overrun(variant.accounts, variant.least_charge):
            continue
        variant.batches = line.batches
        search = Search(variant, budget, holds)
        if len(search.arranged(search.available_rows())) == variant.size:
            return f"it would start now {change}"
    return None


def _variants(line: Line, budget: Budget, holds: Holds) -> Iterator[tuple[str, Line]]:
    """From the least to the most drastic."""
    shape, cluster = line.shape, line.shape.cluster
    open_rows = shape.open_rows()
    deadlines = {
        *holds.starts()[open_rows].tolist(),
        *(each.window(cluster.now).opens for each in shape.reservations),
    }
    for deadline in sorted(deadlines - {float("inf")}, reverse=True)[:3]:
        walltime = (deadline - cluster.now) // 60 * 60
        if walltime > 0:
            yield (
                f"with a walltime of {format_duration(walltime)}",
                Line(line.key._replace(walltime=walltime)),
            )
    for change, demand in _smaller_demands(line, budget, holds):
        yield change, Line(line.key._replace(shape=shape.variant(demand=demand)))
    search = Search(line, budget, holds)
    if line.size > 1 and 0 < (size := len(search.arranged(search.available_rows()))) < line.size:
        yield f"with nodes: {size}", Line(line.key._replace(size=size))
    own: list[Test] = [test for test in shape.tests if test.source in ("job", "template")]
    for test in own[:_CLAUSES_TRIED]:
        yield f"without {test.text[:200]}", Line(line.key._replace(shape=shape.variant(without=test)))


def _smaller_demands(line: Line, budget: Budget, holds: Holds) -> Iterator[tuple[str, Demand]]:
    shape: Shape = line.shape
    cluster, demand, beside = shape.cluster, shape.demand, dict(shape.demand.beside)
    if demand.exclusive:
        shared = Span(max(demand.cpu.low, CORE), max(demand.cpu.low, CORE))
        yield "if it were not exclusive", replace(demand, exclusive=False, cpu=shared)
        return
    for resource, needed in shape.least.amounts.items():
        if resource == PODS or resource not in cluster.free:
            continue
        least = _with(demand, resource, 1)
        rows = shape.variant(demand=least).open_rows()
        quotas = [
            budget.left(each, resource) // line.size for each in line.accounts if resource in each.limit.most
        ]
        # Under a ratio fewer cores would only be added back.
        for among in (rows, holds.unheld(rows)) if not (resource == CPU and demand.ratio) else ():
            offers = np.sort(cluster.free[resource][among])
            best = min([int(offers[-line.size]) if len(offers) >= line.size else 0, *quotas])
            step = {CPU: CORE, MEMORY: MIB}.get(resource, 1)
            own = (best - beside.get(resource, 0)) // step * step
            whole = own + beside.get(resource, 0)
            if own > 0 and whole < needed:
                yield f"with {resource}: {format_amount(resource, own)}", _with(demand, resource, whole)


def _with(demand: Demand, resource: str, amount: int) -> Demand:
    if resource == CPU:
        return replace(demand, cpu=Span(amount, amount))
    if resource == MEMORY:
        return replace(demand, memory=amount)
    return replace(demand, other=freeze(dict(demand.other) | {resource: amount}))
