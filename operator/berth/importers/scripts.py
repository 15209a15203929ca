"""Tells a script's dialect from its content, and hands it to that dialect's parser."""

import re
from collections.abc import Callable

from berth.importers import grid_engine, htcondor, pbs, slurm
from berth.importers.directives import Script, starts_directive
from berth.importers.errors import SubmitError
from berth.importers.limits import MAX_ARGUMENT_BYTES
from berth.importers.reading import Reading
from berth.importers.request import Request
from berth.kube.errors import one_line

_PREFIXES = {"slurm": slurm.PREFIX, "pbs": pbs.PREFIX, "grid-engine": grid_engine.PREFIX}
_FOREIGN = re.compile(r"#(BSUB|MSUB|OAR|PJM|COBALT|FLUX:?)\s+-", re.IGNORECASE)
_SUBMIT_FILE = re.compile(r"(executable|universe)\s*=|queue(\s|$)|include\b[^:]{0,30}:", re.IGNORECASE)


def _plain(script: Script, reading: Reading) -> list[Request]:
    request = script.request()
    request.override(reading.flags)
    request.launch.directory = reading.start_in(reading.submitter.folder)
    return [request]


DIALECTS: dict[str, Callable[[Script, Reading], list[Request]]] = {
    "htcondor": htcondor.parse,
    "slurm": slurm.parse,
    "pbs": pbs.parse,
    "grid-engine": grid_engine.parse,
    "plain": _plain,
}


def parse(script: Script, reading: Reading, dialect: str | None = None) -> list[Request]:
    """Raises SubmitError, and nothing else."""
    if "\0" in script.text:
        raise SubmitError(one_line(f"{script.path}: is not a text file"))
    dialect = dialect or detect(script)
    if dialect != "htcondor" and len(script.text.encode(errors="replace")) > MAX_ARGUMENT_BYTES:
        limit = f"is larger than {MAX_ARGUMENT_BYTES // 1024} KiB"
        raise SubmitError(one_line(f"{script.path}: {limit}; keep the bulk in a file that it runs"))
    requests = DIALECTS[dialect](script, reading)
    reading.check()
    return requests


def detect(script: Script) -> str:
    """A script may write another in a here-document, so the lines before its first command decide."""
    lines = [line.strip() for line in script.text.split("\n") if line.strip()]
    header = next((at for at, line in enumerate(lines) if not line.startswith("#")), len(lines))
    has_interpreter = bool(lines) and lines[0].startswith("#!")
    found = _dialects_in(lines[:header])
    if not found and not has_interpreter and any(map(_SUBMIT_FILE.match, lines)):
        return "htcondor"
    if has_interpreter and lines[0].endswith("condor_submit"):
        return "htcondor"
    found = found or _dialects_in(lines)
    if len(found) == 1:
        return found[0]
    if found:
        cause = f"has directives for {' and '.join(found)}; choose with --dialect"
    elif foreign := next(filter(None, map(_FOREIGN.match, lines)), None):
        cause = f"Berth does not read #{foreign[1]} directives; to drop them, add --dialect plain"
    elif has_interpreter:
        return "plain"
    elif not lines:
        cause = "is empty"
    elif any(line.lstrip('{" ').startswith("apiVersion") for line in lines):
        cause = "is a manifest: submit it with `kubectl apply -f`, or try it with `berth why -f`"
    else:
        cause = "has no directives, #! line or `queue`; name its kind with --dialect"
    raise SubmitError(one_line(f"{script.path}: {cause}"))


def _dialects_in(lines: list[str]) -> list[str]:
    return [
        name for name, prefix in _PREFIXES.items() if any(starts_directive(line, prefix) for line in lines)
    ]
