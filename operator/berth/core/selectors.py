"""Kubernetes' label selectors and node selector terms, in a hashable form."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Generic, NamedTuple, TypeVar

from berth.api.fields import Manifest

T = TypeVar("T")

# No label can have this key, so it stands for the one field that a node selector can name.
NODE_NAME = ".metadata.name"


class Requirement(NamedTuple):
    key: str
    operator: str
    values: tuple[str, ...] = ()

    def accepts(self, value: str | None) -> bool:
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
        try:
            difference = int(value or "") - int(self.values[0])
        except (ValueError, IndexError):
            return False
        return difference > 0 if self.operator == "Gt" else difference < 0

    def __str__(self) -> str:
        key, values = self.key.lstrip("."), ",".join(self.values)
        match self.operator:
            case "In":
                return f"{key}={values}" if len(self.values) == 1 else f"{key} in ({values})"
            case "NotIn":
                return f"{key}!={values}" if len(self.values) == 1 else f"{key} notin ({values})"
            case "Exists":
                return key
            case "DoesNotExist":
                return f"!{key}"
        return f"{key}{'>' if self.operator == 'Gt' else '<'}{values}"


Selector = tuple[Requirement, ...]
Label = tuple[str, str]

NOTHING: Selector = (Requirement("", "In"),)


def selector_of(written: Manifest) -> Selector:
    """From a label selector or a node selector term."""
    return (
        *(Requirement(key, "In", (value,)) for key, value in (written.get("matchLabels") or {}).items()),
        *_requirements(written.get("matchExpressions") or ()),
        *(field._replace(key=NODE_NAME) for field in _requirements(written.get("matchFields") or ())),
    )


def _requirements(written: Iterable[Manifest]) -> list[Requirement]:
    return [Requirement(each["key"], each["operator"], tuple(each.get("values") or ())) for each in written]


def selects(selector: Selector, labels: Mapping[str, str], name: str | None = None) -> bool:
    return all(each.accepts(name if each.key == NODE_NAME else labels.get(each.key)) for each in selector)


def describe(selector: Selector) -> str:
    """As kubectl's `-l` takes it."""
    return ",".join(map(str, selector))


def anchors(selector: Selector) -> list[Label] | None:
    """Labels of which whatever it selects has one, if there are such. The last is usually the narrowest."""
    anchor = next((each for each in reversed(selector) if each.operator == "In"), None)
    return [(anchor.key, value) for value in dict.fromkeys(anchor.values)] if anchor else None


class SelectorIndex(Generic[T]):
    """Finds, among many selectors, the few that are worth trying on a set of labels."""

    def __init__(self) -> None:
        self._by_label: dict[Label | None, dict[T, None]] = {}

    def add(self, selector: Selector, item: T) -> None:
        for label in self._places(selector):
            self._by_label.setdefault(label, {})[item] = None

    def remove(self, selector: Selector, item: T) -> None:
        for label in self._places(selector):
            del self._by_label[label][item]
            if not self._by_label[label]:
                del self._by_label[label]

    def likely(self, labels: Mapping[str, str], name: str = "") -> Iterator[T]:
        for label in (None, (NODE_NAME, name), *labels.items()):
            if label in self._by_label:
                yield from self._by_label[label]

    @staticmethod
    def _places(selector: Selector) -> Iterable[Label | None]:
        labels = anchors(selector)
        return [None] if labels is None else labels
