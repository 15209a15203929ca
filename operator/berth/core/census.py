"""Counts, node by node, the pods that affinity and spread ask about. Nothing is counted until one asks."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from berth.core.nodes import Occupant
from berth.core.pod_terms import Identity, PodTerm
from berth.core.selectors import Label, Selector, SelectorIndex, anchors, selects

_QUESTIONS_KEPT = 512


class Tally:
    def __init__(self) -> None:
        self.by_node: Counter[str] = Counter()
        self._rows: Mapping[str, int] = {}
        self._by_row: NDArray[np.int32] = np.empty(0, np.int32)

    def add(self, node: str, sign: int) -> None:
        _count(self.by_node, node, sign)
        if node in self._rows:
            self._by_row[self._rows[node]] += sign

    def by_row(self, rows: Mapping[str, int]) -> NDArray[np.int32]:
        if rows is not self._rows:
            self._rows, self._by_row = rows, np.zeros(len(rows), np.int32)
            for node in self.by_node.keys() & rows.keys():
                self._by_row[rows[node]] = self.by_node[node]
        return self._by_row


def _count(counter: Counter[str], key: str, sign: int) -> None:
    counter[key] += sign
    if not counter[key]:
        del counter[key]


class Question(NamedTuple):
    """The pods that all of these terms select."""

    terms: tuple[PodTerm, ...]
    counts_leaving: bool = True

    @property
    def selector(self) -> Selector:
        return self.terms[0].selector


class Census:
    def __init__(self, occupants: Mapping[str, Iterable[Occupant]]) -> None:
        self.repellers: dict[PodTerm, Tally] = {}  # the pods that have each anti-affinity term
        self._occupants = occupants
        self._namespaces: dict[str, Mapping[str, str]] = {}
        self._claims: Counter[str] = Counter()
        self._repeller_index: SelectorIndex[PodTerm] = SelectorIndex()
        self._tallies: dict[Question, Tally] = {}
        self._question_index: SelectorIndex[Question] = SelectorIndex()
        self._by_label: dict[Label, set[Occupant]] | None = None

    def set_namespace(self, name: str, labels: Mapping[str, str] | None) -> None:
        if self._namespaces.pop(name, None) != labels:
            for question in list(self._tallies):
                if any(term.namespace_selector for term in question.terms):
                    self._forget(question)
        if labels is not None:
            self._namespaces[name] = labels

    def count(self, occupant: Occupant, sign: int) -> None:
        """A pod has come (1) or gone (-1)."""
        if (pod := occupant.pod) is None:
            return
        for claim in pod.claims:
            _count(self._claims, f"{pod.namespace}/{claim}", sign)
        for term in pod.repels:
            self._count_repeller(term, occupant.node, sign)
        if self._by_label is not None:
            _file(self._by_label, occupant, sign)
            for question in self._question_index.likely(pod.labels):
                if self.answers(question, pod):
                    self._tallies[question].add(occupant.node, sign)

    def in_use(self, namespace: str, claim: str) -> bool:
        return f"{namespace}/{claim}" in self._claims

    def selects(self, term: PodTerm, pod: Identity) -> bool:
        if pod.namespace not in term.namespaces:
            labels = {"kubernetes.io/metadata.name": pod.namespace, **self._namespaces.get(pod.namespace, {})}
            if term.namespace_selector is None or not selects(term.namespace_selector, labels):
                return False
        return selects(term.selector, pod.labels)

    def answers(self, question: Question, pod: Identity) -> bool:
        present = question.counts_leaving or not pod.leaving
        return present and all(self.selects(term, pod) for term in question.terms)

    def repelling(self, pod: Identity) -> list[PodTerm]:
        """The anti-affinity terms of placed pods that select this one, other than those it has itself."""
        likely = self._repeller_index.likely(pod.labels)
        return [term for term in likely if term not in pod.repels and self.selects(term, pod)]

    def tally(self, question: Question) -> Tally:
        if question in self._tallies:
            self._tallies[question] = tally = self._tallies.pop(question)
            return tally
        if len(self._tallies) >= _QUESTIONS_KEPT:
            self._forget(next(iter(self._tallies)))
        self._tallies[question] = tally = Tally()
        self._question_index.add(question.selector, question)
        for occupant in self._candidates(question.selector):
            if occupant.pod and self.answers(question, occupant.pod):
                tally.add(occupant.node, 1)
        return tally

    def _candidates(self, selector: Selector) -> Iterable[Occupant]:
        if self._by_label is None:
            self._by_label = {}
            for occupant in self._everyone():
                _file(self._by_label, occupant, 1)
        if (labels := anchors(selector)) is None:
            return self._everyone()
        return [occupant for label in labels for occupant in self._by_label.get(label, ())]

    def _everyone(self) -> Iterable[Occupant]:
        return (occupant for occupants in self._occupants.values() for occupant in occupants)

    def _forget(self, question: Question) -> None:
        del self._tallies[question]
        self._question_index.remove(question.selector, question)

    def _count_repeller(self, term: PodTerm, node: str, sign: int) -> None:
        if term not in self.repellers:
            self.repellers[term] = Tally()
            self._repeller_index.add(term.selector, term)
        self.repellers[term].add(node, sign)
        if not self.repellers[term].by_node:
            del self.repellers[term]
            self._repeller_index.remove(term.selector, term)


def _file(by_label: dict[Label, set[Occupant]], occupant: Occupant, sign: int) -> None:
    for label in occupant.pod.labels.items() if occupant.pod else ():
        if sign > 0:
            by_label.setdefault(label, set()).add(occupant)
        else:
            by_label[label].remove(occupant)
            if not by_label[label]:
                del by_label[label]
