"""HTCondor's ClassAd expressions, with Qube!'s word operators. See docs/expressions.md.

An expression knows in advance everything that it reads, and has no clock. A caller can therefore resolve the
names its own way, and compute a result once for each distinct set of values.
"""

from berth.expressions.errors import ExpressionError
from berth.expressions.expression import Expression, parse
from berth.expressions.syntax import NOW, Reference
from berth.expressions.values import (
    ERROR,
    UNDEFINED,
    Record,
    Value,
    is_identifier,
    is_true,
    literal,
    quote,
    rank_of,
    to_value,
)

__all__ = [
    "ERROR",
    "NOW",
    "UNDEFINED",
    "Expression",
    "ExpressionError",
    "Record",
    "Reference",
    "Value",
    "is_identifier",
    "is_true",
    "literal",
    "parse",
    "quote",
    "rank_of",
    "to_value",
]
