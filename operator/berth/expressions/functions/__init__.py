"""The built-in functions, one family to a module.

HTCondor's functions differ among themselves in how they treat undefined, error and wrong types. Each one here
follows its namesake, and tests/expressions/test_oracle.py holds them to that.
"""

from berth.expressions.functions import conversions, lists, numbers, patterns, stringlists, strings
from berth.expressions.functions.table import FUNCTIONS

__all__ = ["FUNCTIONS", "conversions", "lists", "numbers", "patterns", "stringlists", "strings"]
