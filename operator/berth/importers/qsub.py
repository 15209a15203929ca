"""What the two programs called qsub, PBS's and Grid Engine's, have in common."""

import os
import re
from collections.abc import Mapping

from berth.importers import values
from berth.importers.reading import Options, Reading
from berth.importers.request import Request


def environment(options: Options, request: Request, reading: Reading) -> dict[str, str]:
    """-V and -v"""
    found = options.get("-V", lambda _: reading.whole_environment(request.script)) or {}
    for named in options.each("-v", lambda text: reading.variables(values.entries(text))):
        found |= named
    return found


def path(text: str, variables: Mapping[str, str]) -> str:
    """[host:]path, with the few variables that qsub fills in itself."""

    def fill(match: re.Match[str]) -> str:
        name = match[1] or match[2]
        if name not in variables:
            raise ValueError(f"${name[:60]} is not filled in here; use one of {', '.join(variables)}")
        return variables[name]

    text = re.sub(r"^[\w.-]*:", "", text)
    text = re.sub(r"^~(?=/|$)", "$HOME", text)
    return re.sub(r"\$(\w+)|\$\{(\w+)\}", fill, text)


def is_folder(text: str, base: str) -> bool:
    return text.endswith("/") or os.path.isdir(os.path.join(base, text))


def shell(text: str) -> list[str]:
    if not text or re.search("[,@:]", text):
        raise ValueError("must name one shell for all hosts")
    return text.split(None, 1)
