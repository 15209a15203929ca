"""What an admin chooses for the whole scheduler."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Settings:
    order: Literal["fair", "fifo"] = "fair"
    holds: int = 8
    packing: Literal["pack", "spread"] = "pack"
