"""What an HTCondor job runs: its executable, arguments, environment, streams and transferred files."""

import os
import re
from collections.abc import Callable
from typing import Any

from berth.importers import values
from berth.importers.directives import interpreter_of
from berth.importers.htcondor_file import without_comment
from berth.importers.reading import Options, Reading
from berth.importers.request import CORES, MARK, SCRATCH, Launch, Request, Staging
from berth.importers.site import read_file

# Options.get for a value that is needed now and may have a comment after it.
Plain = Callable[[str, Callable[[str], Any]], Any]

_PIECE = re.compile(r"(\s+)|'((?:[^']|'')*+)'|([^\s']+)|'")
# HTCondor tells threaded libraries how many cores they have.
_THREAD_COUNTS = (
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "GOMAXPROCS",
    "JULIA_NUM_THREADS",
)
PER_TASK = ("arguments", "input", "output", "error")  # nothing else in a request depends on these


class Launches:
    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._scripts: dict[str, str | None] = {}
        self._command: list[str] = []  # of the request that was read last
        self._folder = ""

    def read(self, options: Options, request: Request, plain: Plain) -> None:
        reading, launch = self._reading, request.launch
        if "executable" not in options:
            raise ValueError("no `executable` comes before it")
        is_sent = plain("transfer_executable", values.boolean) is not False
        program = options.get("executable", lambda text: self._program(_path(text), is_sent, request))
        folder = options.get("initialdir", lambda text: reading.folder(_path(text)))
        self._command = [program] if program else []
        self._folder = folder = folder or reading.submitter.folder
        self.read_task(options, launch)
        launch.staging = self._staging(options, folder, plain)
        launch.environment = dict.fromkeys(_THREAD_COUNTS, CORES)
        if launch.staging:
            launch.environment |= dict.fromkeys(("_CONDOR_SCRATCH_DIR", "TMPDIR"), SCRATCH)
        launch.environment |= plain("getenv", lambda text: self._copied(text, request)) or {}
        launch.environment |= options.get("environment", self._environment) or {}
        launch.directory = reading.start_in(folder)

    def read_task(self, options: Options, launch: Launch) -> None:
        """The PER_TASK commands, for the request that was read last."""
        reading, folder = self._reading, self._folder
        launch.arguments = self._command + (options.get("arguments", self._arguments) or [])
        launch.stdin = options.get("input", lambda text: reading.input(_path(text), folder))
        launch.stdout = options.get("output", lambda text: reading.output(_path(text), folder))
        launch.stderr = options.get("error", lambda text: reading.output(_path(text), folder))

    def _program(self, name: str, is_sent: bool, request: Request) -> str | None:
        """The path to run, or None if the executable is a script that travels inside the Job."""
        path = self._reading.resolve(name)
        is_here = MARK in path or os.path.isfile(path)
        if self._reading.shared(path) and (is_here or not request.image):
            if not is_here:
                raise ValueError("there is no such file")
            if MARK in path or os.access(path, os.X_OK) or not self._script(path):
                return path
        if is_sent and MARK not in path and is_here and (script := self._script(path)):
            request.script, request.interpreter = script, interpreter_of(script)
            return None
        if is_sent and not name.startswith("/"):
            self._reading.warn("is neither a script here nor on a shared volume, so it must be in the image")
        return name

    def _script(self, path: str) -> str | None:
        if path not in self._scripts:
            try:
                with open(path, "rb") as file:
                    is_script = b"#!" in file.read(5)  # perhaps after a byte order mark
            except OSError as error:
                raise ValueError(error.strerror) from None
            self._scripts[path] = read_file(path) if is_script else None
        return self._scripts[path]

    def _arguments(self, text: str) -> list[str]:
        if "\N{NO-BREAK SPACE}" in text:
            self._reading.warn("has a no-break space, as text copied from a web page does; retype it")
        if text.startswith('"'):
            return _quoted_words(text)
        if re.search(r'(?<!\\)"', text):
            raise ValueError('put all the arguments in one pair of double quotes, or write \\"')
        if without_comment(text) != text:
            self._reading.warn("as in HTCondor, the # and what follows are arguments too")
        return text.replace('\\"', '"').split()

    def _environment(self, text: str) -> dict[str, str]:
        entries = _quoted_words(text) if text.startswith('"') else _path(text).split(";")
        if any(entry.strip() and "=" not in entry for entry in entries):
            raise ValueError("needs NAME=value for each variable")
        return self._reading.variables(entry.lstrip() for entry in entries if entry.strip())

    def _copied(self, text: str, request: Request) -> dict[str, str]:
        reading = self._reading
        if values.is_boolean(text):
            return reading.whole_environment(request.script) if values.boolean(text) else {}
        patterns = text.replace(",", " ").split()
        left_out = reading.variables_like([pattern[1:] for pattern in patterns if pattern.startswith("!")])
        return reading.variables(name for name in reading.variables_like(patterns) if name not in left_out)

    def _staging(self, options: Options, folder: str, plain: Plain) -> Staging | None:
        reading = self._reading

        def inputs(text: str) -> list[str]:
            for name in _files(text):
                reading.input(name, folder)
            return _files(text)

        def outputs(text: str) -> list[str]:
            if _files(text) and not reading.site.can_write(folder):
                raise ValueError("the job's folder is on no writable shared volume, so nothing can come back")
            return _files(text)

        def renames(text: str) -> dict[str, str]:
            pairs = [entry.partition("=") for entry in _path(text).strip('"').split(";") if entry.strip()]
            found = {name.strip(): to.strip() for name, _, to in pairs}
            if not all(
                "://" not in to and reading.site.can_write(reading.resolve(to, folder))
                for to in found.values()
            ):
                raise ValueError("names a place that is on no writable shared volume")
            return found

        mode = plain("should_transfer_files", lambda text: values.one_of(text, "yes", "no", "if_needed"))
        plain("when_to_transfer_output", lambda text: values.one_of(text, "on_exit"))
        staging = Staging(
            options.get("transfer_input_files", inputs) or [],
            options.get("transfer_output_files", outputs),
            options.get("transfer_output_remaps", renames) or {},
        )
        if not reading.site.can_write(folder):
            if staging.inputs:
                options.refuse("transfer_input_files", "the job's folder is on no writable shared volume")
            return None
        is_asked = mode == "yes" or staging != Staging([], None, {})
        return staging if is_asked and mode != "no" else None


def _path(text: str) -> str:
    if without_comment(text) != text:
        raise ValueError("HTCondor would take the # and what follows as part of this; give it its own line")
    return text


def _files(text: str) -> list[str]:
    if "://" in text:
        raise ValueError("URLs are not transferred; fetch them in the job")
    return [name.strip() for name in _path(text).strip('"').split(",") if name.strip()]


def _quoted_words(text: str) -> list[str]:
    """The new syntax: "one ""two"" 'it''s three'" """
    whole = re.match(r'"((?:[^"]|"")*+)"', text)
    if not whole or without_comment(text[whole.end() :]):
        raise ValueError('must end at its closing double quote; inside, write a double quote as ""')
    words: list[list[str]] = [[]]
    for piece in _PIECE.finditer(whole[1].replace('""', '"')):
        if piece[0] == "'":
            raise ValueError("has a single quote that is never closed")
        if piece[1]:
            words.append([])
        else:
            words[-1].append(piece[3] or piece[2].replace("''", "'"))
    return ["".join(pieces) for pieces in words if pieces]
