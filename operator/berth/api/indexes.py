"""Sets of array indexes, kept as ranges so that a million tasks cost no more than one."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate, chain, pairwise

from berth.api.units import shorten

MAX_TASKS = 1_000_000
MAX_INDEX = 2**31 - 1
MAX_PARTS = 1000

_PART = re.compile(r"\s*(\d{1,18})(?:\s*-\s*(\d{1,18})(?:\s*:\s*(\d{1,18}))?)?\s*", re.ASCII)


def parse_ranges(text: str) -> list[range]:
    """`1-1000:2,2000` as ranges, in the order written. Raises ValueError."""
    ranges = []
    for part in text.split(","):
        match = _PART.fullmatch(part)
        if not match:
            fix = "; limit parallel tasks with maxParallel" if "%" in part else ""
            raise ValueError(f"{shorten(part)} is not an index or a range such as 1-100 or 1-100:2{fix}")
        first, last, step = int(match[1]), int(match[2] or match[1]), int(match[3] or 1)
        if first > last or step == 0:
            raise ValueError(f"{shorten(part)} holds no index: a range counts upwards, by at least 1")
        ranges.append(range(first, last - (last - first) % step + 1, step))
    return ranges


def _format_range(indexes: range) -> str:
    if len(indexes) == 1:
        return str(indexes[0])
    return f"{indexes[0]}-{indexes[-1]}" + (f":{indexes.step}" if indexes.step > 1 else "")


class Array:
    """A job's indexes. A task's *position* is its place among them, from 0."""

    def __init__(self, written: str | int) -> None:
        text = str(written)
        if text.count(",") >= MAX_PARTS:
            raise ValueError(f"has more than {MAX_PARTS} parts; use ranges")
        self._ranges = sorted(parse_ranges(text), key=lambda part: part.start)
        self._offsets = [0, *accumulate(map(len, self._ranges))]
        if self._offsets[-1] > MAX_TASKS:  # `len` itself has a limit
            raise ValueError(f"has {self._offsets[-1]:,} tasks; the most is {MAX_TASKS:,}")
        for before, after in pairwise(self._ranges):
            if after.start <= before[-1]:
                raise ValueError(f"{_format_range(before)} and {_format_range(after)} overlap or interleave")
        if self._ranges[-1][-1] > MAX_INDEX:
            raise ValueError(f"has an index above {MAX_INDEX}")
        self._starts = [part.start for part in self._ranges]

    def __len__(self) -> int:
        return self._offsets[-1]

    def __iter__(self) -> Iterator[int]:
        return chain.from_iterable(self._ranges)

    def index_at(self, position: int) -> int:
        part = bisect_right(self._offsets, position) - 1
        return self._ranges[part][position - self._offsets[part]]

    def position_of(self, index: int) -> int:
        """Raises ValueError for an index that the array does not have."""
        part = max(bisect_right(self._starts, index) - 1, 0)
        return self._offsets[part] + self._ranges[part].index(index)

    def format(self, positions: "Positions", most: int | None = None) -> str:
        """The indexes at these positions, cut after `most` runs."""
        parts = []
        for start, stop in positions.runs()[:most]:
            part = bisect_right(self._offsets, start) - 1
            while (offset := self._offsets[part]) < stop:
                parts.append(_format_range(self._ranges[part][max(start - offset, 0) : stop - offset]))
                part += 1
        return ",".join(parts)

    def parse(self, text: str) -> "Positions":
        """The reverse of `format`."""
        positions = Positions()
        for part in parse_ranges(text) if text else ():
            positions.add(self.position_of(part[0]), self.position_of(part[-1]) + 1)
        return positions


class Positions:
    """A set of task positions, as sorted runs."""

    __slots__ = ("_edges", "_size")

    def __init__(self) -> None:
        self._edges: list[int] = []  # start, stop, start, stop, ...
        self._size = 0

    def __len__(self) -> int:
        return self._size

    def __contains__(self, position: int) -> bool:
        return bisect_right(self._edges, position) % 2 == 1

    def add(self, start: int, stop: int) -> None:
        """Add a run that overlaps nothing in the set."""
        edges = self._edges
        at = bisect_right(edges, start)
        if at % 2 or (at < len(edges) and edges[at] < stop):
            raise ValueError(f"positions {start} to {stop - 1} are listed twice")
        joins_left = at > 0 and edges[at - 1] == start
        joins_right = at < len(edges) and edges[at] == stop
        edges[at - joins_left : at + joins_right] = [start] * (not joins_left) + [stop] * (not joins_right)
        self._size += stop - start

    def first_absent(self, start: int) -> int:
        at = bisect_right(self._edges, start)
        return self._edges[at] if at % 2 else start

    def runs(self) -> list[tuple[int, int]]:
        return list(zip(self._edges[::2], self._edges[1::2], strict=True))
