"""Finds and splits the comment lines that carry a batch script's options."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from berth.importers.errors import SubmitError
from berth.importers.limits import MAX_DIRECTIVES
from berth.importers.reading import Directive, Reading
from berth.importers.request import Request

_PIECE = re.compile(r"""(?P<space>\s+)|'(?P<single>[^']*)'|"(?P<double>[^"]*)"|(?P<plain>[^\s'"#]+|.)""")


class Script(NamedTuple):
    path: str
    text: str
    arguments: list[str]

    def request(self) -> Request:
        """With the name and the interpreter that it has unless a directive says otherwise."""
        name = "stdin" if self.path == "-" else self.path.rpartition("/")[2]
        request = Request(name=name, script=self.text, interpreter=interpreter_of(self.text))
        request.launch.arguments = self.arguments
        return request


class Line(NamedTuple):
    where: str
    words: list[str]


def interpreter_of(script: str) -> list[str]:
    """As Linux reads it: a program and at most one argument."""
    first = script.lstrip().partition("\n")[0]
    return first[2:].strip().split(None, 1) if first.startswith("#!") else []


def directive_lines(
    script: Script, prefix: str, reading: Reading, *, anywhere: bool = False, pbs: bool = False
) -> Iterator[Line]:
    """Only PBS lets a directive be indented, and # stand inside a word."""
    in_header, found = True, 0
    for number, line in enumerate(script.text.split("\n"), 1):
        bare = line.strip()
        if not starts_directive(bare, prefix):
            in_header &= anywhere or not bare or bare.startswith("#") or (number == 1 and bare == ":")
            continue
        found += 1 + bare.count(" ")
        if found > MAX_DIRECTIVES:
            raise SubmitError(f"a script may have at most {MAX_DIRECTIVES} words in its directives")
        whole = Directive("", "", f"{script.path}:{number}", bare)
        if not in_header:
            reading.skip("it follows the first command, where directives end", whole)
        elif not pbs and not line.startswith(prefix):
            reading.skip("it is indented, which makes it a comment", whole)
        else:
            words = []
            with reading.at(whole):
                words = _words(bare[len(prefix) :], hash_in_words=pbs)
            yield Line(whole.where, words)


def starts_directive(line: str, prefix: str) -> bool:
    """`#$HOME/run` is a command that was commented out."""
    after = line[len(prefix) : len(prefix) + 1]
    return line.startswith(prefix) and (after.isspace() or after == "-")


def _words(text: str, hash_in_words: bool) -> list[str]:
    words: list[list[str]] = [[]]
    for match in _PIECE.finditer(text):
        if match.lastgroup == "space":
            words.append([])
        elif match["plain"] == "#" and not (hash_in_words and words[-1]):
            break
        elif match["plain"] in ("'", '"'):
            raise ValueError("has a quote that is never closed")
        elif match["plain"] and re.search("[\u2018\u2019\u201c\u201d]", match[0]):
            raise ValueError("has a curly quote; type a plain one")
        else:
            words[-1].append(match[match.lastgroup or 0])
    return ["".join(pieces) for pieces in words if pieces]


def not_an_option(word: str) -> str:
    if word[:1] in ("\u2013", "\u2014", "\u2212"):
        return "starts with a typographic dash; type - or --"
    return "is not an option; a comment starts with #, and a value with spaces needs quotes"


def qsub_options(
    line: Line, arity: Mapping[str, int], reading: Reading, *, glued: bool
) -> Iterator[Directive]:
    """`arity` gives each option's count of values. With `glued`, -lnodes=1 is -l nodes=1."""
    words = line.words[::-1]
    while words:
        name = words.pop()
        if not name.startswith("-"):
            reading.refuse(not_an_option(name), Directive("", "", line.where, name))
            return
        if glued and name not in arity and name[:2] in arity:
            name, rest = name[:2], name[2:]
            words.append(rest if arity[name] else f"-{rest}")
        # An option that Berth does not know is refused later, along with its apparent values.
        wanted = arity.get(name, int(bool(words) and not words[-1].startswith("-")))
        values = [words.pop() for _ in range(min(wanted, len(words)))]
        while values and values[-1].endswith(",") and words and not words[-1].startswith("-"):
            values[-1] += words.pop()
        directive = Directive(name, " ".join(values), line.where, " ".join([name, *values]))
        if len(values) < wanted:
            reading.refuse("needs a value", directive)
        else:
            yield directive
