"""The costliest expressions that parse. `python -m tests.expressions.costly` prints what each one costs."""

import random
import time
import timeit

from berth.expressions import literal, parse
from berth.expressions.limits import MAX_LENGTH

AD = {
    "n": 3,
    "long": "x" * 16000,
    "accents": "é" * 8000,
    "accent": "é" * 64,
    "commas": "a," * 500,
    "noise": "".join(random.Random(1).choices("ab", k=200)),
    "many": tuple(range(1000)),
    "words": ("word",) * 200,
    "huge": tuple(range(100_000)),
    "nested": ((),) * 1000,
}


def filled(term, operator="+"):
    """As many of a term as the length limit allows. `+` computes them all, whatever they come to."""
    return operator.join([term] * ((MAX_LENGTH + len(operator)) // (len(term) + len(operator))))


def doubling(first, twice):
    fields = "".join(f"a{n + 1} = {twice.format(f'a{n}')}; " for n in range(40))
    return f"[a0 = {first}; {fields}].a40"


# Each would take far longer without the limits, and is cut short as error.
RUNAWAYS = {
    "doubling string": doubling('"xx"', "strcat({0}, {0})"),
    "doubling list": doubling("{1}", "{{{0}, {0}}}"),
    "doubling sum": doubling("1", "{0} + {0}"),
    "chain of fields": "[" + "".join(f"a{n}={{a{n + 1}}};" for n in range(500)) + "]",
    "nested replaceAll": 'replaceAll(".", ' * 20 + '"xx"' + ', "\\\\0\\\\0\\\\0\\\\0")' * 20,
    "long separator": "join(long, many)",
    "long strings compared": filled("(long<long)"),
    "accents compared": filled("(accents<accents)"),
    "accents in a list": filled("size(string({accents}))"),
    "long list searched": filled("member(-1,many)"),
    "huge list searched": "member(-1, huge)",
    "huge list written": "string(huge)",
    "list compared": filled('allCompare("!=",words,"other")'),
    "list summed": filled("max(many)"),
    "list selected from": filled("size(nested.a)"),
    "list joined": filled("size(join(words))"),
    "string split": filled("size(split(commas))"),
    "string list searched": filled('("b" in commas)'),
    "string list subset": filled("stringListISubsetMatch(commas,commas)"),
    "string list matched": filled('stringList_regexpMember("b",commas)'),
    "many patterns": filled('regexp("b","a")'),
    "pattern with many states": filled('regexp("a[ab]{40}c",noise)'),
    "pattern with groups": filled('size(regexps("(a|b)*(a)(.{20})(.)",noise,"\\\\1"))'),
    "computed patterns": "+".join(f'regexp(strcat("a{{900}}",{n},n),"")' for n in range(200)),
    "versions": filled("versioncmp(n,1.5)"),
    "list of lists": "{" + ",".join(["many"] * 1000) + "}",
    "quanta": filled("quantize(1e9,many)"),
    "clauses": filled("!member(-1,many)", "&&"),
}

# Long, but within the limits.
CHAINS = {
    "sum": filled("n"),
    "quotient": filled("n", "/"),
    "durations": filled("size(interval(n))"),
    "overflow": filled("n", "*"),
    "comparison": filled("n", "<"),
    "short accents compared": filled("(accent<accent)"),
    "conjunction": filled("n", "&&"),
    "negations": filled("-" * 90 + "n"),
    "list": "{" + ",".join("n" * 4000) + "}",
}


def main():
    for name, text in {"typical": "n > 4", **CHAINS, **RUNAWAYS}.items():
        started = time.perf_counter()
        expression = parse(text)
        parsed = time.perf_counter()
        values = expression.read(AD, {}, 0)
        value = literal(expression.compute(values))[:12]
        first = time.perf_counter() - parsed
        later = min(timeit.repeat(lambda: expression.compute(values), number=5, repeat=5)) / 5  # noqa: B023
        print(
            f"{name:26} parse {(parsed - started) * 1e3:6.1f} ms   first {first * 1e6:7.0f} us   "
            f"later {later * 1e6:8.1f} us   {value}"
        )


if __name__ == "__main__":
    main()
