"""What keeps one user's expression from slowing the scheduler, which may run it once for every node."""

MAX_LENGTH = 8192  # characters of source
MAX_DEPTH = 100  # nesting of an expression or a value; a flat chain of operators is one level
MAX_STRING = 16384  # characters in a computed string
MAX_PATTERN_SIZE = 2000  # instructions in a compiled regular expression
MAX_AD_LENGTH = 1 << 20  # characters in a file that holds an ad
MAX_ATTRIBUTE_READS = 20000  # to resolve ads whose attributes are themselves expressions

# Work is counted, never timed, so a result is the same on every machine. A step is roughly 0.1 microseconds.
MAX_STEPS = 10000  # shared among an expression's clauses
STEPS_PER_CHARACTER = 1  # of its own source, which each clause gets on top


class LimitExceeded(Exception):
    """Unwinds a whole clause, so that `isError()` cannot catch it and go on spending."""


class Meter:
    """The state of one evaluation of one clause."""

    __slots__ = ("depth", "fields", "steps")

    def __init__(self, steps: int) -> None:
        self.steps = steps
        self.fields: tuple[object, ...] = ()  # the fields of records that are under evaluation
        self.depth = 0  # their nesting, summed

    def spend(self, steps: int) -> None:
        self.steps -= steps
        if self.steps < 0:
            raise LimitExceeded
