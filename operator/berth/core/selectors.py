"""Kubernetes' label selectors and node selector terms, in a hashable form."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from berth.api.fields import Manifest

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
        return f"{self.key.lstrip('.')} {self.operator} {', '.join(self.values)}".rstrip()


Selector = tuple[Requirement, ...]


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
