"""What a pod runs. Users' text passes two interpreters on its way, and is escaped for both here.

Kubernetes expands $(NAME) in a command, its arguments and its variables. Then /bin/sh reads the launcher,
which is the files in shell/ with one job's settings between them. A plain command needs no shell.
"""

import functools
import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from berth.api.fields import Manifest
from berth.importers.request import HOST_FILE, MARK, PRIVATE_FOLDER, Launch, Request, Staging, late

# Besides $( and $$, Kubernetes garbles a $ before a character outside ASCII.
_SPECIAL_DOLLAR = re.compile(r"\$(?=[$(]|[^\x00-\x7f]|\Z)")


def for_kubernetes(text: str) -> str:
    return "".join(
        f"$({piece})" if is_late else _SPECIAL_DOLLAR.sub("$$", piece) for piece, is_late in _pieces(text)
    )


@functools.lru_cache(maxsize=256)  # the tasks of a long list share most of their words
def for_shell(text: str) -> str:
    """One word."""
    words = []
    for piece, is_late in _pieces(text):
        name, _, width = piece.partition(":")
        if is_late:
            words.append(f'"$(printf %0{width}d "${name}")"' if width else f'"${name}"')
        elif piece:
            words.append(shlex.quote(piece))
    return "".join(words) or "''"


def _pieces(text: str) -> Iterator[tuple[str, bool]]:
    return ((piece, at % 2 == 1) for at, piece in enumerate(text.split(MARK)))


def _needs_shell(text: str) -> bool:
    return any(is_late and not re.fullmatch(r"BERTH_\w+", piece) for piece, is_late in _pieces(text))


def container(tasks: Sequence[Request], spool_folder: str | None) -> Manifest:
    """The command, arguments and variables for requests that differ only in their launch."""
    request, launch = tasks[0], tasks[0].launch
    variables = [
        {"name": name, "value": for_kubernetes(value)}
        for name, value in launch.environment.items()
        if not _needs_shell(value)
    ]
    if _is_plain(tasks):
        folder = {"workingDir": launch.directory} if launch.directory else {}
        return {"command": [for_kubernetes(word) for word in launch.arguments], "env": variables, **folder}
    source = "\n".join(_launcher(tasks, spool_folder))
    script = [for_kubernetes(request.script)] if request.script else []
    return {"command": ["/bin/sh", "-c", for_kubernetes(source), "berth"], "args": script, "env": variables}


def _is_plain(tasks: Sequence[Request]) -> bool:
    request, launch = tasks[0], tasks[0].launch
    return (
        request.script is None
        and all(task.launch == launch for task in tasks)
        and launch == Launch(launch.arguments, launch.environment, launch.directory)
        and MARK not in (launch.directory or "")
        and not any(map(_needs_shell, (*launch.arguments, *launch.environment.values())))
    )


def _launcher(tasks: Sequence[Request], spool_folder: str | None) -> Iterator[str]:
    request = tasks[0]
    yield _shell_file("begin")
    if any(task.launch.staging for task in tasks):
        yield _shell_file("stage")
    is_gang = request.script is not None and request.nodes > 1
    if is_gang or request.has_srun:
        spool = "-".join(map(late, ("BERTH_JOB_ID", "BERTH_INDEX", "BERTH_ATTEMPT")))
        yield f"export BERTH_SPOOL={for_shell(f'{spool_folder}/.berth-{spool}' if spool_folder else '')}"
        yield 'export PATH="$berth_dir/bin:$PATH"'
        for program in ("berth-rsh", "srun")[: 1 + request.has_srun]:
            yield f'printf %s {shlex.quote(_shell_file(program))} >"$berth_dir/bin/{program}"'
        yield 'chmod +x "$berth_dir"/bin/*'
    if is_gang:
        yield _shell_file("gang")
    if request.host_line:
        yield 'for berth_peer in $(echo "$BERTH_HOSTS" | tr , " "); do'
        yield f"yes {for_shell(request.host_line)} 2>/dev/null | head -n {for_shell(request.host_repeats)}"
        yield f"done >{for_shell(HOST_FILE)}"
    first = settings(request)
    in_container = {name for name, value in request.launch.environment.items() if not _needs_shell(value)}
    yield from (line for key, line in first.items() if key not in in_container)
    if rows := [
        f"{_pattern(task)}) {row} ;;" for task in tasks[1:] if (row := table_row(settings(task), first))
    ]:
        yield from ('case "$BERTH_INDEX" in', *rows, "esac")
    yield _shell_file("run")


def settings(request: Request) -> dict[str, str]:
    """A line of shell for each thing that tasks may differ in. Variables are under their own names."""
    launch = request.launch
    command = [for_shell(word) for word in launch.arguments]
    if request.script is not None:
        interpreter = request.interpreter or [late("berth_shell")]
        command = [*map(for_shell, [*interpreter, f"{PRIVATE_FOLDER}/script"]), *command]
    streams = {"in": launch.stdin, "out": launch.stdout, "err": launch.stderr}
    # Relative paths keep a table of many tasks short.
    named = {name: path and path.removeprefix(f"{launch.directory}/") for name, path in streams.items()}
    named |= {"cwd": launch.directory, "append": "yes" if launch.append else None}
    return {
        **{name: f"export {name}={for_shell(value)}" for name, value in launch.environment.items()},
        **{f"-{name}": f"berth_{name}={for_shell(value or '')}" for name, value in named.items()},
        **(_staging(launch.staging) if launch.staging else {}),
        "-command": f"set -- {' '.join(command)}",
    }


def _staging(staging: Staging) -> dict[str, str]:
    steps = [f"berth_rename {for_shell(name)} {for_shell(to)}" for name, to in staging.renames.items()]
    kept = [for_shell(name) for name in staging.outputs or () if name not in staging.renames]
    steps.append("berth_return_new" if staging.outputs is None else " ".join(["berth_return", *kept]))
    return {
        "-before": f"berth_before() {{ {' '.join(['berth_fetch', *map(for_shell, staging.inputs)])}; }}",
        "-after": f"berth_after() {{ {' && '.join(steps)}; }}",
    }


def table_row(task: dict[str, str], first: dict[str, str]) -> str:
    """What a task does otherwise than the first of its Job."""
    return "; ".join(line for key, line in task.items() if line != first.get(key))


def _pattern(task: Request) -> str:
    indexes = task.indexes or range(1)
    if len(indexes) == 1:
        return str(indexes[0])
    # Matches any index within the range, and otherwise is -1.
    return f'"$((BERTH_INDEX >= {indexes[0]} && BERTH_INDEX <= {indexes[-1]} ? BERTH_INDEX : -1))"'


@functools.cache
def _shell_file(name: str) -> str:
    """Without its comments, since every pod carries it."""
    lines = (Path(__file__).parent / "shell" / f"{name}.sh").read_text(encoding="utf-8").splitlines()
    return "".join(f"{line.strip()}\n" for line in lines if line and not line.lstrip().startswith("# "))
