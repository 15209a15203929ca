"""The job's side of a diagnosis: each clause with the nodes that it leaves and the values that it reads."""

from collections.abc import Iterator

import numpy as np

from berth.api.fields import Manifest, nearest
from berth.core.ads import Bound
from berth.core.formulas import Formula
from berth.core.shapes import Shape, Test
from berth.core.terms import distinct
from berth.expressions import ERROR, NOW, UNDEFINED, Reference, Value, literal

MAX_CLAUSES = 20
_MAX_TEXT = 200
_MAX_VALUES = 4
_CLASSES_SAMPLED = 500


def table(shape: Shape) -> list[Manifest]:
    """A status.Clause for each of the first clauses, as the nodes stand now."""
    remaining = np.ones(len(shape.cluster.nodes), bool)
    rows = []
    for test in [test for test in shape.tests if test.source][:MAX_CLAUSES]:
        remaining &= shape.term(test.formula).values()
        rows.append(row(shape, test, int(np.count_nonzero(remaining))))
    return rows


def row(shape: Shape, test: Test, remaining: int) -> Manifest:
    matches = int(np.count_nonzero(shape.term(test.formula).values()))
    found = {"text": test.text[:_MAX_TEXT], "source": test.source, "matches": matches, "remaining": remaining}
    return found | (_details(shape, test, test.clause) if test.clause else {})


def verdict(clause: Manifest, unknown: list[Manifest]) -> str:
    """For the clause that leaves no node."""
    others = " together with the clauses before it" if clause["matches"] else ""
    origin = "" if clause["source"] == "job" else f" (from the {clause['source']})"
    hints = [
        f"did you mean {each['nearest']}?"
        for each in unknown
        if "nearest" in each and each["name"] in clause["text"]
    ]
    return "; ".join(
        [f"no node satisfies {clause['text']}{origin}{others}", *clause.get("values", ()), *hints]
    )


def _details(shape: Shape, test: Test, clause: Bound) -> Manifest:
    cluster, formula = shape.cluster, test.formula
    fails = Formula(
        ("errs", formula.identity),
        lambda node, ad, now: cluster.effort.evaluate(clause, node, ad, now) is ERROR,
        *(formula.inputs, formula.job_names, formula.timed),
        test=True,
    )
    errors = shape.terms.term(fails, shape.ad).values().nonzero()[0]
    classes = shape.terms.classes(formula.inputs)
    numbers = distinct(classes.of_rows())
    readings = [
        clause.read(classes.examples[number], shape.ad, cluster.now) for number in numbers[:_CLASSES_SAMPLED]
    ]
    values = [
        _summarise(
            shape, clause, at, reference, [reading[at] for reading in readings], len(numbers) > len(readings)
        )
        for at, reference in enumerate(clause.expression.references[:_MAX_VALUES])
        if readings and reference.name != NOW.name
    ]
    sample = (
        clause.read(cluster.nodes[errors[0]], shape.ad, cluster.now)
        if len(errors)
        else next(iter(readings), None)
    )
    if sample is not None and (slip := clause.expression.explain(sample)):
        values.append(slip[:_MAX_TEXT])
    return {field: value for field, value in (("errors", len(errors)), ("values", values)) if value}


def _summarise(
    shape: Shape, clause: Bound, at: int, reference: Reference, values: list[Value], sampled: bool
) -> str:
    name = reference.spelling + (f"[{literal(reference.key)}]" if reference.key else "")
    if reference not in clause.node_references or (reference.scope is None and reference.name in shape.ad):
        return f"the job's {name} is {literal(values[0])[:_MAX_TEXT]}"
    defined = [value for value in values if value is not UNDEFINED]
    if not defined:
        return f"no node has {name}" if not sampled else f"most nodes lack {name}"
    numbers = [value for value in defined if isinstance(value, int | float) and not isinstance(value, bool)]
    if len(numbers) == len(defined) and min(numbers) < max(numbers):
        low, high = _extremes(shape, clause, at, numbers) if sampled else (min(numbers), max(numbers))
        return f"the nodes' {name} runs from {low:.15g} to {high:.15g}"
    shown = sorted({literal(value)[:60] for value in defined})
    return f"the nodes' {name} is {', '.join(shown[:_MAX_VALUES])}" + (
        ", ..." if len(shown) > _MAX_VALUES else ""
    )


def _extremes(shape: Shape, clause: Bound, at: int, seen: list[int | float]) -> tuple[float, float]:
    read = clause.readers[at]
    everyone = (read(node, shape.ad, shape.cluster.now) for node in shape.cluster.nodes)
    numbers = [*seen, *(value for value in everyone if isinstance(value, int | float))]
    return min(numbers), max(numbers)


def unknown_attributes(shape: Shape) -> list[Manifest]:
    """A status.UnknownAttribute for each name that the job's own expressions read and nothing defines."""
    known = shape.cluster.attribute_names()
    unknown = {each.spelling: None for each in _own_references(shape) if each.name not in known}
    return [
        {"name": name[:_MAX_TEXT]} | ({"nearest": close} if (close := nearest(name, known.values())) else {})
        for name in list(unknown)[:_MAX_VALUES]
    ]


def _own_references(shape: Shape) -> Iterator[Reference]:
    for expression in shape.own_expressions:
        for reference in expression.node_references:
            if reference.scope is not None or reference.name not in shape.ad:
                yield reference
