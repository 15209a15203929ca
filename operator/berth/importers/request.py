"""What any dialect asks for, in no dialect's words."""

import math
from dataclasses import dataclass, field
from typing import Any

from berth.api import units
from berth.api.indexes import Array

MARK = "\0"  # no file, argument or variable can hold one, so users cannot forge a `late` value


def late(variable: str, width: int = 0) -> str:
    """Stands, inside any text of a Launch, for a value that is known only in the pod.

    BERTH_* come from the operator and berth_* from shell/begin.sh. A width pads a number with zeros.
    """
    return f"{MARK}{variable}{f':{width}' if width else ''}{MARK}"


JOB_ID = late("BERTH_JOB_ID")
INDEX = late("BERTH_INDEX")
CORES = late("BERTH_CPUS")
FIRST_HOST = late("berth_host")
PRIVATE_FOLDER = late("berth_dir")
HOST_FILE = f"{PRIVATE_FOLDER}/hosts"
SCRATCH = f"{PRIVATE_FOLDER}/tmp"
HOST = late("berth_peer")  # in Request.host_line


@dataclass
class Staging:
    """Run in a folder of the task's own, copying files in and out. Paths are from the launch's directory."""

    inputs: list[str]
    outputs: list[str] | None  # None is every new or changed file
    renames: dict[str, str]


@dataclass
class Launch:
    """How a task starts. With no path, a stream goes to the pod's log."""

    arguments: list[str] = field(default_factory=list)  # the script's, or else the whole command
    environment: dict[str, str] = field(default_factory=dict)
    directory: str | None = None
    stdin: str | None = None
    stdout: str | None = None
    stderr: str | None = None
    append: bool = False
    staging: Staging | None = None


@dataclass
class Request:
    name: str = ""
    image: str | None = None
    spec: dict[str, Any] = field(default_factory=dict)  # Job fields that need no merging, such as walltime
    requirements: list[str] = field(default_factory=list)  # all must hold
    ranks: list[str] = field(default_factory=list)  # summed
    reservations: dict[str, units.Written] = field(default_factory=dict)
    attributes: dict[str, Any] = field(default_factory=dict)
    after: list[tuple[str, str]] = field(default_factory=list)  # job and state

    script: str | None = None
    interpreter: list[str] = field(default_factory=list)  # none is bash, or sh in an image without it
    has_srun: bool = False
    host_line: str | None = None  # HOST_FILE has it `host_repeats` times for each node
    host_repeats: str = "1"

    launch: Launch = field(default_factory=Launch, compare=False)
    # Equal requests with adjoining indexes become one array, in which each task finds its own launch.
    indexes: range | None = field(default=None, compare=False)

    @property
    def nodes(self) -> int:
        return int(self.spec.get("nodes", 1))

    @property
    def array(self) -> Array | None:
        return Array(self.spec["array"]) if "array" in self.spec else None

    @property
    def cores(self) -> int | None:
        """Whole cores on each node, unless the scheduler is left to choose."""
        written = self.reservations.get(units.CPU, 1)
        if isinstance(written, int):
            return written
        span = units.parse_span(units.CPU, written)
        return max(span.low // units.CORE, 1) if span.low == span.high else None

    def set(self, **fields: Any) -> None:
        self.spec.update({name: value for name, value in fields.items() if value is not None})

    def reserve(self, resource: str, amount: float | None) -> None:
        """Whole cores, bytes or a count, for each node. Bytes round up to a MiB."""
        if not amount:
            return
        if resource in (units.MEMORY, units.DISK):
            amount = math.ceil(amount / units.MIB) * units.MIB
            self.reservations[resource] = units.format_amount(resource, amount)
        else:
            self.reservations[resource] = math.ceil(amount)

    def override(self, flags: "Request") -> None:
        """The command line wins, as in every batch system. Requirements and dependencies add up."""
        self.name = flags.name or self.name
        self.image = flags.image or self.image
        self.spec |= flags.spec
        self.requirements += flags.requirements
        self.ranks = flags.ranks or self.ranks
        self.reservations |= flags.reservations
        self.attributes |= flags.attributes
        self.after += flags.after
        self.launch.environment |= flags.launch.environment
