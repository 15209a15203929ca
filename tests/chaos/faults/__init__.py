"""Each fault runs in a thread beside others, undoes what it must, and raises Missed if it hit nothing."""

from tests.chaos.faults import objects, outages
from tests.chaos.faults.stage import FAULTS, Missed, Stage

__all__ = ["FAULTS", "Missed", "Stage", "objects", "outages"]
