"""Source text to tokens, naming the slips that show in a single token."""

import re
import unicodedata
from collections.abc import Iterator
from typing import Literal, NamedTuple

from berth.expressions.errors import ExpressionError, excerpt
from berth.expressions.values import ESCAPES, NAME, decode, encode


class Token(NamedTuple):
    kind: Literal["number", "string", "name", "quoted", "symbol", "end"]
    text: str  # for a string or a quoted name, its content
    start: int
    end: int


_TOKEN = re.compile(
    rf"""
      (?P<skip>   [\s\ufeff]+ | //[^\n]* | /\*.*?\*/ )
    | (?P<number> (?: [0-9]+ (?:\.[0-9]+)? | \.[0-9]+ ) (?:[eE][-+]?[0-9]+)? )
    | (?P<name>   {NAME} )
    | (?P<string> "(?:[^"\\]|\\.)*+" )
    | (?P<quoted> '(?:[^'\\]|\\.)*+' )
    | (?P<symbol> =\?= | =!= | >>> | \?\s*: | && | \|\| | << | >> | [<>=!]= | /(?!\*)
                | [-+*%<>=!~&|^?:;,.()\[\]{{}}] )
    """,
    re.VERBOSE | re.DOTALL,
)
_ESCAPE = re.compile(r"\\([0-3][0-7]{0,2}|[4-7][0-7]?|.)", re.DOTALL)
_UNWRITABLE = re.compile("[\0\ud800-\udfff]")
_WORD_TAIL = re.compile(r"[\w.-]*")
_SIZE = re.compile(r"[0-9.]+([KMGT]i?B?)", re.IGNORECASE)
_WORD_OPERATOR = re.compile(r"(?:is|isnt)\b", re.IGNORECASE)

_CURLY_QUOTES = "\u201c\u201d\u201e\u2018\u2019\u00ab\u00bb"
_STRAYS = {
    '"': ("this string is never closed", 'end it with "'),
    "'": ("this quoted name is never closed", "end it with '"),
    "/": ("this comment is never closed", "end it with */"),
    "#": ("'#' does not start a comment here", "remove it, or write //"),
    "$": ("macros and shell variables are not expanded here", "write the value, or an attribute's name"),
    "\\": ("a backslash outside a string", "remove it: lines need no joining, and quotes no escaping"),
    **dict.fromkeys(_CURLY_QUOTES, ("a typographic quote", 'write a straight " on both sides of a string')),
    **dict.fromkeys("\u2013\u2014\u2212", ("a typographic dash", "write -")),
    "\u2264": ("a typographic sign", "write <="),
    "\u2265": ("a typographic sign", "write >="),
    "\u2260": ("a typographic sign", "write !="),
}


def tokenize(text: str, at: int = 0) -> Iterator[Token]:
    """Lazy, so that the first fault in reading order is the one reported. The last token is `end`."""
    if unwritable := _UNWRITABLE.search(text):
        raise ExpressionError(text, unwritable.start(), "a byte that is not text", "save it as UTF-8")
    last_end = at
    while at < len(text):
        match = _TOKEN.match(text, at)
        if match is None:
            raise _stray(text, at)
        at = match.end()
        if match.lastgroup != "skip":
            last_end = at
            yield _token(text, match)
    yield Token("end", "", last_end, last_end)


def _token(text: str, match: re.Match[str]) -> Token:
    source, (start, end) = match[0], match.span()
    match match.lastgroup:
        case "number":
            _check_number(text, start, end)
            return Token("number", source, start, end)
        case "name":
            return Token("name", source, start, end)
        case "string":
            return Token("string", _unescape(text, start, end), start, end)
        case "quoted":
            return Token("quoted", _unescape(text, start, end), start, end)
    return Token("symbol", "".join(source.split()), start, end)


def _stray(text: str, at: int) -> ExpressionError:
    character = text[at]
    if character == '"' and any(curly in text[at:] for curly in _CURLY_QUOTES):
        return ExpressionError(text, at, "this string ends with a typographic quote", 'write a straight "')
    if character in _STRAYS:
        return ExpressionError(text, at, *_STRAYS[character])
    code = f"U+{ord(character):04X} {unicodedata.name(character, '')}".strip()
    shown = f"'{character}'" if character.isascii() and character.isprintable() else code
    return ExpressionError(text, at, f"unexpected character {shown}", "put text in double quotes")


def _check_number(text: str, start: int, end: int) -> None:
    number, following = text[start:end], text[end : end + 1]
    if (following.isalpha() or following in ("_", ".")) and not _WORD_OPERATOR.match(text, end):
        raise _not_a_number(text, start, end)
    if number.isdigit() and number != "0" and number.startswith("0"):
        advice = f'write {excerpt(number.lstrip("0") or "0")}, or "{excerpt(number)}" for a string'
        raise ExpressionError(text, start, "an integer cannot start with 0", advice)


def _not_a_number(text: str, start: int, end: int) -> ExpressionError:
    tail = _WORD_TAIL.match(text, end)
    word = text[start : tail.end() if tail else end]
    if size := _SIZE.fullmatch(word):
        advice = "write a plain number: Memory is in MiB and Disk in KiB"
        return ExpressionError(text, start, f"a number cannot have a unit such as '{size[1]}'", advice)
    if word == text[start:end] + ".":
        return ExpressionError(text, end, "a decimal point needs a digit after it", f"write {excerpt(word)}0")
    head = _WORD_TAIL.match(text[:start][::-1])
    word = (head[0][::-1] if head else "") + word
    advice = f'write "{excerpt(word)}" if it is a string'
    return ExpressionError(text, start, f"'{excerpt(word)}' is not a number", advice)


def _unescape(text: str, start: int, end: int) -> str:
    def replacement(match: re.Match[str]) -> str:
        code = match[1]
        if code[0] not in "01234567":
            return ESCAPES.get(code, code)
        if int(code, 8) == 0:
            raise ExpressionError(text, start + 1 + match.start(), "a string cannot hold the byte 0")
        return decode(bytes([int(code, 8)]))

    # Octal escapes are bytes, and several may make up one character.
    return decode(encode(_ESCAPE.sub(replacement, text[start + 1 : end - 1])))
