"""One submission in progress: who makes it, and what must be said about each directive.

Every directive ends in one of three ways. A dialect takes it, it is listed as ignored, or it stops the
submission. `Options.finish` sees to the last two, so none can be dropped by oversight.
"""

import contextlib
import functools
import getpass
import os
import posixpath
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import NamedTuple, TypeVar

from berth.api.fields import nearest
from berth.expressions import ExpressionError
from berth.importers.errors import SubmitError
from berth.importers.limits import MAX_PROBLEMS
from berth.importers.request import Request, late
from berth.importers.site import Site
from berth.kube.errors import one_line

T = TypeVar("T")

NOWHERE = "/dev/null"
_one_line = functools.lru_cache(maxsize=64)(one_line)  # each item of a list repeats its warnings
_VARIABLE_USE = re.compile(r"\$\{?([A-Za-z_]\w*)", re.ASCII)
# These describe the submitting machine or its shell, and would be wrong in the image.
_MACHINE_VARIABLE = re.compile(
    r"\w*PATH|HOME|USER|LOGNAME|HOST(NAME)?|SHELL|SHLVL|(OLD)?PWD|TMP(DIR)?|TERM|DISPLAY|_"
    r"|(LD|BERTH|SLURM|PBS|SGE)_\w+"
)


@dataclass(frozen=True)
class Submitter:
    folder: str
    home: str
    user: str
    environment: Mapping[str, str]
    uid: int
    gid: int
    groups: Sequence[int] = ()

    @classmethod
    def current(cls) -> "Submitter":
        try:
            folder = os.getcwd()
        except OSError as error:
            raise SubmitError(f"the current folder cannot be used: {error.strerror}") from None
        # The shell's spelling keeps the links through which a shared volume is usually reached.
        if os.path.isabs(spelled := os.environ.get("PWD", "")) and os.path.realpath(spelled) == folder:
            folder = spelled
        try:
            user = getpass.getuser()
        except (KeyError, OSError):
            user = str(os.getuid())
        return cls(
            folder, os.path.expanduser("~"), user, os.environ, os.getuid(), os.getgid(), os.getgroups()
        )


class Directive(NamedTuple):
    name: str  # the dialect's main spelling
    value: str
    where: str  # file:line
    text: str  # as written


@dataclass
class Reading:
    site: Site
    submitter: Submitter
    flags: Request = field(default_factory=Request)
    ignore: Sequence[str] = ()
    notes: dict[str, None] = field(default_factory=dict)  # an ordered set of lines for the user
    _problems: dict[str, None] = field(default_factory=dict)
    _current: Directive | None = None

    @contextlib.contextmanager
    def at(self, directive: Directive) -> Iterator[None]:
        """Lay warnings and a ValueError at this directive's door, and carry on."""
        outer, self._current = self._current, directive
        try:
            yield
        except (ValueError, ExpressionError) as error:
            self.refuse(str(error))
        finally:
            self._current = outer

    def warn(self, message: str, directive: Directive | None = None) -> None:
        self.notes[f"warning: {self._about(directive, message)}"] = None

    def skip(self, why: str, directive: Directive | None = None) -> None:
        self.notes[f"ignored: {self._about(directive, why)}"] = None

    def refuse(self, message: str, directive: Directive | None = None) -> None:
        self._problems[self._about(directive, message)] = None
        if len(self._problems) >= MAX_PROBLEMS:
            self.check()

    def check(self) -> None:
        if self._problems:
            raise SubmitError("\n".join(self._problems))

    def _about(self, directive: Directive | None, message: str) -> str:
        if directive := directive or self._current:
            text = directive.text if len(directive.text) <= 80 else directive.text[:77] + "..."
            message = f"{directive.where}: {text}: {message}"
        return _one_line(message[:2000])

    def is_ignored(self, directive: Directive) -> bool:
        names = [*self.ignore, *self.site.ignore]
        if names and _bare(directive.name) in map(_bare, names):
            self.skip("as --ignore or the site file asks", directive)
            return True
        return False

    # Paths

    def shared(self, folder: str) -> str | None:
        return folder if self.site.volume_at(folder) else None

    @property
    def submit_folder(self) -> str:
        """Where `cd $PBS_O_WORKDIR` and its kin lead."""
        return self.shared(self.submitter.folder) or late("berth_start")

    def resolve(self, path: str, base: str | None = None) -> str:
        if not path:
            raise ValueError("needs a path")
        return posixpath.normpath(posixpath.join(base or self.submitter.folder, path))

    def folder(self, path: str) -> str:
        folder = self.resolve(path)
        if not self.shared(folder) and folder != self.submitter.folder:
            if not path.startswith("/"):
                raise ValueError("is on no shared volume, so the job cannot reach it")
            self.warn("is on no shared volume, so it must be in the image, and what is written there is lost")
        return folder

    def start_in(self, folder: str) -> str | None:
        """The submitter's own folders give way to the image's if the pods cannot reach them."""
        if folder in (self.submitter.folder, self.submitter.home) and not self.shared(folder):
            self.warn(
                "the job's folder is on no shared volume: it starts in the image's own, and files written "
                "there end with the pod"
            )
            return None
        return folder

    def input(self, path: str, base: str | None = None) -> str:
        path = self.resolve(path, base)
        if path != NOWHERE and not self.shared(path):
            raise ValueError("is on no shared volume, so the job cannot read it")
        return path

    def output(self, path: str, base: str | None = None) -> str | None:
        path = self.resolve(path, base)
        if path == NOWHERE or self.site.can_write(path):
            return path
        if self._current:
            self.warn("is on no writable shared volume, so this goes to the pod's log: see `berth logs`")
        return None

    # Variables

    def variables(self, entries: Iterable[str]) -> dict[str, str]:
        """NAME=value, or NAME for its value here."""
        found = {}
        for entry in entries:
            name, equals, value = entry.partition("=")
            if not (name.isascii() and name.isidentifier()):
                raise ValueError(f"{name[:60]!r} is not a variable's name")
            if name.upper().startswith("BERTH_"):
                raise ValueError(f"{name[:60]}: names that start with BERTH_ are Berth's own")
            if equals or name in self.submitter.environment:
                found[name] = value if equals else self.submitter.environment[name]
            else:
                self.warn(f"{name} is not set here, so the job does not get it")
        return found

    def variables_read_by(self, script: str | None) -> list[str]:
        used = _variables_in(script or "")
        here = self.submitter.environment
        return [name for name in used if name in here and not _MACHINE_VARIABLE.fullmatch(name)]

    def whole_environment(self, script: str | None) -> dict[str, str]:
        """For -V. All of it would put the user's secrets in a Job that the whole namespace can read."""
        names = self.variables_read_by(script) + self.variables_like(self.site.copy_environment)
        copied = {name: self.submitter.environment[name] for name in names}
        self.warn(
            "copies only variables that the script names or the site file lists "
            f"({', '.join(copied) or 'none'}); pass others with --env"
        )
        return copied

    def variables_like(self, patterns: Sequence[str]) -> list[str]:
        return [
            name
            for name in sorted(self.submitter.environment)
            if name.isascii() and name.isidentifier() and not name.upper().startswith("BERTH_")
            if any(fnmatchcase(name, pattern) for pattern in patterns)
        ]


class Options:
    """Directives by name, for a dialect to take one by one."""

    def __init__(self, reading: Reading, directives: Iterable[Directive]) -> None:
        self._reading = reading
        self._given: dict[str, list[Directive]] = {}
        self._taken: set[str] = set()
        for directive in directives:
            if not reading.is_ignored(directive):
                self._given.setdefault(directive.name, []).append(directive)

    def __contains__(self, name: str) -> bool:
        return name in self._given

    def get(self, name: str, read: Callable[[str], T]) -> T | None:
        """The last one given wins."""
        return next(iter(self._read(name, read, slice(-1, None))), None)

    def each(self, name: str, read: Callable[[str], T]) -> list[T]:
        return self._read(name, read, slice(None))

    def flag(self, name: str) -> bool:
        return self.get(name, str) is not None

    def directives(self, name: str) -> list[Directive]:
        self._taken.add(name)
        return self._given.get(name, [])

    def _read(self, name: str, read: Callable[[str], T], which: slice) -> list[T]:
        values = []
        for directive in self.directives(name)[which]:
            with self._reading.at(directive):
                values.append(read(directive.value))
        return values

    def last(self, name: str) -> Directive:
        return self._given[name][-1]

    def warn(self, name: str, message: str) -> None:
        self._reading.warn(message, self.last(name))

    def refuse(self, name: str, message: str) -> None:
        self._reading.refuse(message, self.last(name))

    def left(self) -> list[str]:
        return [name for name in self._given if name not in self._taken]

    def finish(self, harmless: Mapping[str, str], known: Collection[str] = (), hint: str = "") -> None:
        """List or refuse what the dialect did not take. `harmless` says why each cannot affect a result."""
        for name in self.left():
            for directive in self._given[name]:
                if name in harmless:
                    self._reading.skip(harmless[name], directive)
                elif name not in known and (close := nearest(name, {*known, *self._taken})) and len(name) > 3:
                    self._reading.refuse(f"is not known; did you mean {close}?{_way_out(name)}", directive)
                else:
                    self._reading.refuse(f"has no translation{hint}.{_way_out(name)}", directive)


def reasons(groups: Mapping[str, str]) -> dict[str, str]:
    """From each reason's names, with spaces between, to each name's reason."""
    return {name: why for why, names in groups.items() for name in names.split()}


@functools.lru_cache(maxsize=8)  # each item of an HTCondor list asks again
def _variables_in(script: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(_VARIABLE_USE.findall(script)))


def _way_out(name: str) -> str:
    return f" To go without it, add --ignore={name.lstrip('-')[:60]}"


def _bare(name: str) -> str:
    """One letter keeps its case: -v is not -V."""
    name = name.lstrip("-").replace("_", "")
    return name if len(name) == 1 else name.lower()


MAIL = "Berth sends no mail"
ACCOUNTING = "usage is counted by user, and a Queue sets the priority"
CLIENT = "it only concerns the old submit command"
TUNING = "it can change how soon or how fast the job runs, but not its result"
