"""Keeps each user's lines sorted from pass to pass, so that a pass pays only for those that it looks at."""

from array import array
from bisect import bisect_left, insort
from collections.abc import Callable

from berth.core.lines import Line
from berth.core.needs import Needs

KEPT, OVERDUE, BY_COST = range(3)
_PROMOTED_PER_PASS = 1000

# Queue priority, whether it has no kept hold, job priority, class, time or cost, arrival, slot, and the line.
Entry = tuple[int, bool, int, int, float, tuple[object, ...], int, Line]


class Lineup:
    """Each line has a *slot*, by which arrays can speak of it, and is filed under its best possible entry."""

    def __init__(self) -> None:
        self.touched: dict[Line, None] = {}  # to be filed again, or taken out, before the next pass
        self.holders: dict[Line, None] = {}
        self.entries: dict[int, Entry] = {}  # by slot
        self.by_user: dict[str, list[int]] = {}  # slots, in order
        self.filled = bytearray()  # by slot, like the next
        self.unseen = bytearray()  # lines that have had no turn
        # By slot, the id of the line's shared mask of matching nodes at its last turn; 0 if it may be stale.
        self.reaches = array("Q")
        self._reaches_at = -1
        self.needs = Needs()
        # The lines that are not overdue, oldest first, by `whole_node`.
        self.young: tuple[list[tuple[float, int]], ...] = ([], [])
        self._young_as: dict[int, tuple[bool, tuple[float, int]]] = {}
        self._free_slots: list[int] = []

    def promote(self, horizons: tuple[float, float]) -> None:
        """Have the lines that have become overdue filed again."""
        for young, horizon in zip(self.young, horizons, strict=True):
            if young and young[0][0] < horizon:
                for _, slot in young[: min(bisect_left(young, (horizon,)), _PROMOTED_PER_PASS)]:
                    self.touched[self.entries[slot][-1]] = None

    def check_reaches(self, changed_hosts: int) -> None:
        """A shape keeps its mask, and so the mask its id, only until a node changes."""
        if self._reaches_at != changed_hosts:
            self.reaches, self._reaches_at = array("Q", [0]) * len(self.reaches), changed_hosts

    def refresh(self, entry_of: Callable[[Line], Entry], ages: bool) -> None:
        for line in self.touched:
            if line.slot >= 0:
                self._take_out(line)
            if line.batches and not line.parked:
                if line.slot < 0:
                    self._give_slot(line)
                self._file(line, entry_of(line), ages)
            elif line.slot >= 0:
                self._release(line)
        self.touched.clear()

    def _file(self, line: Line, entry: Entry, ages: bool) -> None:
        slot = line.slot
        self.entries[slot] = entry
        insort(self.by_user.setdefault(line.owner.user, []), slot, key=self.entries.__getitem__)
        if ages and entry[3] == BY_COST:
            place = line.batches[0].job.ready_at, slot
            self._young_as[slot] = line.whole_node, place
            insort(self.young[line.whole_node], place)
        if line.hold:
            self.holders[line] = None

    def _take_out(self, line: Line) -> None:
        slot, slots = line.slot, self.by_user[line.owner.user]
        del slots[bisect_left(slots, self.entries[slot], key=self.entries.__getitem__)]
        del self.entries[slot]
        if not slots:
            del self.by_user[line.owner.user]
        if filed := self._young_as.pop(slot, None):
            young = self.young[filed[0]]
            del young[bisect_left(young, filed[1])]

    def _give_slot(self, line: Line) -> None:
        if not self._free_slots:
            self._free_slots.append(len(self.filled))
            self.filled.append(0)
            self.unseen.append(0)
            self.reaches.append(0)
        line.slot = slot = self._free_slots.pop()
        self.filled[slot] = self.unseen[slot] = 1
        self.reaches[slot] = 0
        self.needs.add(line)

    def _release(self, line: Line) -> None:
        self.needs.remove(line)
        self.holders.pop(line, None)
        self.filled[line.slot] = 0
        self._free_slots.append(line.slot)
        line.slot = -1
