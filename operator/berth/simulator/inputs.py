"""Reads the files of a simulation, each either manifests or a trace."""

import gzip
import re
import zlib
from collections.abc import Iterable
from typing import NamedTuple

from berth.api.documents import MAX_FILE_BYTES, Document, DocumentError, load_text, read_text
from berth.simulator.swf import Trace, read_trace

_TRACE_START = re.compile(r"\s*(;|\d+[ \t]+-?\d)")


class Inputs(NamedTuple):
    documents: list[Document]
    traces: list[Trace]

    def then(self, later: "Inputs") -> "Inputs":
        return Inputs(self.documents + later.documents, self.traces + later.traces)


def read_inputs(paths: Iterable[str]) -> Inputs:
    inputs = Inputs([], [])
    for path in paths:
        named_trace = path.lower().removesuffix(".gz").endswith(".swf")
        text = _read_archived(path) if named_trace or path.lower().endswith(".gz") else read_text(path)
        if named_trace or _TRACE_START.match(text):
            inputs.traces.append(read_trace(text, path))
        elif documents := load_text(text, path):
            inputs.documents.extend(documents)
        else:
            raise DocumentError(f"{path}: is empty")
    return inputs


def _read_archived(path: str) -> str:
    """The comments of old traces are in any encoding, and nothing reads them."""
    opener = gzip.open if path.lower().endswith(".gz") else open
    try:
        with opener(path, "rt", encoding="utf-8-sig", errors="replace") as file:
            text: str = file.read(MAX_FILE_BYTES + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise DocumentError(f"{path}: cannot be decompressed: {error}") from None
    except OSError as error:
        raise DocumentError(f"{path}: {error.strerror}") from None
    if len(text) > MAX_FILE_BYTES:
        raise DocumentError(f"{path}: holds more than {MAX_FILE_BYTES // 2**20} MiB")
    if "\0" in text:
        raise DocumentError(f"{path}: is not UTF-8 text; save it as UTF-8, or name a gzipped file .gz")
    return text
