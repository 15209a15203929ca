"""What the searches of one pass ran into that may call for another pass at once."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from berth.core.lines import Line
    from berth.core.shapes import Shape


class Rebuffs:
    def __init__(self) -> None:
        self.repelled: dict[Line, None] = {}  # whose first task met another pod's anti-affinity
        self.awaiting_pods = False  # a task found no place for want of other pods in the right ones
        self.refused: dict[Shape, None] = {}  # that found no place, and have tests that read what is free

    def undone_by(self, rows: list[int]) -> bool:
        """Whether starts on these rows may have opened a node, as taking GPUs frees cores kept for them."""
        return bool(rows) and (self.awaiting_pods or any(shape.fits_any(rows) for shape in self.refused))
