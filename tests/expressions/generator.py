"""Random expressions and ads in the language that Berth and HTCondor share.

Arguments are mostly of the right type, so that results are more than a sea of errors, and sometimes anything.
The deliberate differences in docs/expressions.md are avoided by construction: a list with computed items goes
only where a list is consumed, and patterns suit both RE2 and PCRE.
"""

import random

INTEGERS = [0, 1, -1, 2, 3, 4, 7, -7, 10, 63, 64, 65, 100, 1024, 86400, -90061]
INTEGERS += [2**31, 2**32 + 1, 2**53 + 1, 2**63 - 1, -(2**63)]
REALS = [
    "0.0",
    "-0.0",
    "0.5",
    "1.0",
    "-1.5",
    "2.5",
    ".25",
    "1e3",
    "3.75E-2",
    "1e-9",
    "1e19",
    "1e308",
    "-1e308",
]
REALS += ["9007199254740992.0", 'real("INF")', 'real("-INF")', 'real("NaN")']
STRING_PIECES = [
    *"aAbBzZ_0019,,  .-:@",
    *("abc", "ABC", "x86_64", "true", "FALSE", "12", "-3", "1.5", "1e2", "0x1f", "inf", "nan", "é", "É"),
    *(r"\t", r"\"", r"\\", r"\101", r"\303", r"\q", "'"),
]
LIST_ITEMS = ["a", "A", "b", "abc", "", " ", "a b", "1", "2", "-3", "+4", "2.5", "1e2", "7x", "é"]
DELIMITERS = [",", ", ", ":", " ", "", ";:", "a", "é"]
PATTERN_ATOMS = [
    "a",
    "b",
    "A",
    "1",
    ".",
    "[a-c]",
    "[^a]",
    r"\\d",
    r"\\w",
    r"\\.",
    " ",
    "(a|b)",
    "(a)",
    "(?:ab)",
]
COMPARISONS = ["==", "!=", "<", "<=", ">", ">=", "=?=", "=!=", "is", "isnt"]
ARITHMETIC = ["+", "-", "*", "/", "%"]
BITWISE = ["&", "|", "^", "<<", ">>", ">>>"]
NAMES = {
    "integer": ["Cpus", "Memory"],
    "real": ["Load"],
    "boolean": ["Fast"],
    "string": ["Name", "Arch"],
    "csv": ["Tags"],
    "list": ["Sizes"],
    "record": ["Extra"],
}
FIELDS = ["x", "y", "Zed"]

# By the kind of result: the functions, then their arguments' kinds. "?" marks an optional argument.
SIGNATURES = {
    "boolean": {
        "isUndefined isError isString isInteger isReal isBoolean isList isClassAd bool": "any",
        "member identicalMember": "any list",
        "anyCompare allCompare": "symbol list number",
        "versionLT versionLE versionEQ versionGE versionGT": "version version",
        "version_in_range": "version version version",
        "stringListMember stringListIMember": "item csv ?delimiters",
        "stringListSubsetMatch stringListISubsetMatch stringListsIntersect": "csv csv ?delimiters",
        "regexp": "pattern string ?options",
        "regexpMember": "pattern strings ?options",
        "stringList_regexpMember": "pattern csv ?delimiters ?options",
    },
    "integer": {
        "size int floor ceil ceiling round": "any",
        "strcmp stricmp": "string string",
        "versioncmp": "version version",
        "stringListSize": "csv ?delimiters",
    },
    "real": {
        "real debug": "any",
        "pow": "number number",
        "quantize": "number quantum",
        "sum avg min max": "list",
        "stringListSum stringListAvg stringListMin stringListMax": "numbers ?delimiters",
    },
    "string": {
        "string toUpper toLower interval": "any",
        "strcat": "?any ?any ?any",
        "join": "?item ?joined ?any",
        "substr": "string integer ?integer",
        "regexps replace replaceAll": "pattern string template ?options",
    },
    "list": {"split": "csv ?delimiters", "splitUserName splitSlotName": "string"},
}
CALLS = {
    kind: [(name, arguments.split()) for names, arguments in table.items() for name in names.split()]
    for kind, table in SIGNATURES.items()
}
SCALARS = ["integer", "real", "boolean", "string"]


class Generator:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick = self.random.choice
        self.in_record = False

    def chance(self, probability):
        return self.random.random() < probability

    def some(self, make, most, fewest=0):
        return [make() for _ in range(self.random.randint(fewest, most))]

    def ad(self):
        """Names to source text. Some are missing, and some are expressions, which may form cycles."""
        return {
            name: self.operand(kind, 2) if kind in SCALARS and self.chance(0.25) else self.literal(kind)
            for kind, names in NAMES.items()
            for name in names
            if self.chance(0.75)
        }

    def expression(self):
        return self.make(self.pick([*SCALARS * 3, "list", "record"]), self.random.randint(1, 4))

    def literal(self, kind):
        pick, some = self.pick, self.some
        match kind:
            case "integer":
                return str(pick(INTEGERS if self.chance(0.4) else INTEGERS[:8]))
            case "real":
                return pick(REALS)
            case "boolean":
                return pick(["true", "false", "TRUE", "False"])
            case "list":
                return "{" + ", ".join(some(self.plain_item, 4)) + "}"
            case "record":
                return "[" + "; ".join(some(lambda: f"{pick(FIELDS)} = {self.plain_item()}", 3)) + "]"
        return f'"{self.text(kind)}"'

    def plain_item(self):
        kind = self.pick(["integer", "integer", "real", "boolean", "item", "string", None])
        item = self.literal(kind) if kind else self.pick(["undefined", "undefined", "error", "{1, {}}"])
        return "0.125" if item.startswith("real") else item

    def text(self, kind):
        pick, some = self.pick, self.some
        match kind:
            case "item":
                return pick(LIST_ITEMS)
            case "csv" | "numbers":
                items = LIST_ITEMS if kind == "csv" else LIST_ITEMS[7:-1]
                return "".join(some(lambda: pick(items) + pick([",", ",", ", ", " ", ":", r"\t", ""]), 4))
            case "version":
                return "".join(some(lambda: pick(["0", "1", "2", "9", "10", "00", ".", ".", "a", "-"]), 5))
            case "delimiters":
                return pick(DELIMITERS)
            case "symbol":
                return pick(COMPARISONS)
            case "options":
                return "".join(some(lambda: pick("iimsxfgI"), 2))
            case "template":
                return "".join(some(lambda: pick(["x", "-", r"\\0", r"\\1", r"\\2", r"\\"]), 3))
            case "pattern":
                return self.pattern()
        return "".join(some(lambda: pick(STRING_PIECES), 4))

    def pattern(self):
        """Never matches the empty string, since it ends with an atom that must be there."""
        pick = self.pick
        atoms = [atom for atom in PATTERN_ATOMS if atom != " "]
        head = self.some(lambda: pick(PATTERN_ATOMS) if self.chance(0.3) else pick(atoms) + pick("*+?"), 2)
        tail = pick(atoms) + pick(["", "", "+", "+?", "{1,2}"])
        return pick(["", "", "^"]) + "".join(head) + tail + pick(["", "", "$", "|(b)"])

    def attribute(self, kind):
        name = self.pick(NAMES.get(kind, ["Missing"]))
        if self.in_record:
            return self.pick([self.pick(FIELDS), self.pick(["MY.", "TARGET."]) + name])
        name = self.pick([name, name, name.upper(), name.lower()])
        if kind == "csv" and self.chance(0.2):  # always a literal: a cycle through ["..."] crashes HTCondor
            return f'TARGET["{name}"]'
        return self.pick(["{}", "{}", "MY.{}", "TARGET.{}", "target.{}", "'{}'"]).format(name)

    def operand(self, kind, depth):
        """Usually of this kind, and now and then anything."""
        if kind == "pattern":
            return self.literal(kind) if self.chance(0.95) else self.pick(["undefined", "error", "3", "{}"])
        if kind == "any" or self.chance(0.08):
            if self.chance(0.15):
                return self.pick(["undefined", "error", "Missing"])
            if self.chance(0.15):
                return self.make(self.pick(["list", "record", "csv", "version"]), 0)
            kind = self.pick(SCALARS)
        elif kind in ("number", "quantum"):
            kind = self.pick(["integer", "integer", "real"])
        elif kind in ("strings", "joined"):
            return "{" + ", ".join(self.some(lambda: self.operand("item", 0), 3)) + "}"
        return self.make(kind, depth)

    def make(self, kind, depth):
        if depth <= 0 or self.chance(0.1) or (kind not in CALLS and kind != "record"):
            return self.attribute(kind) if kind in NAMES and self.chance(0.3) else self.literal(kind)
        if kind == "record":
            return self.record(depth - 1)
        if self.chance(0.45):
            return self.call(kind, depth - 1)
        if kind == "list":
            return self.computed_list(depth - 1)
        text = self.operation(kind, depth - 1) if self.chance(0.7) else self.choice(kind, depth - 1)
        return f"({text})" if self.chance(0.5) else text  # without brackets, it tests precedence

    def call(self, kind, depth):
        name, kinds = self.pick(CALLS[kind])
        arguments = []
        for wanted in kinds:
            if wanted.startswith("?") and self.chance(0.4):
                break
            arguments.append(self.operand(wanted.lstrip("?"), depth))
        if name == "join" and len(arguments) == 3:
            arguments[1] = self.operand("item", depth)
        if name == "quantize" and self.chance(0.4):
            arguments[1] = self.literal("list")
        return f"{self.pick([name, name, name.lower()])}({', '.join(arguments)})"

    def computed_list(self, depth):
        if self.chance(0.15) and not self.in_record:
            return f"{{{self.literal('record')}, {self.operand('any', 0)}}}.{self.pick(FIELDS)}"
        kind = self.pick(["number", "any"])
        return "{" + ", ".join(self.some(lambda: self.operand(kind, depth), 3)) + "}"

    def record(self, depth):
        outer, self.in_record = self.in_record, True
        fields = self.some(lambda: f"{self.pick(FIELDS)} = {self.operand('any', depth)}", 3)
        self.in_record = outer
        return "[" + "; ".join(fields) + "]"

    def operation(self, kind, depth):
        operand_kind, operators, prefixes = self.pick(
            {
                "integer": [("integer", ARITHMETIC, "-+"), ("integer", BITWISE, "~-")],
                "real": [("number", ARITHMETIC, "-+")],
                "string": [("string", COMPARISONS, "!")],
                "boolean": [
                    ("boolean", ["&&", "||"], "!"),
                    ("number", COMPARISONS, "!"),
                    ("any", COMPARISONS, "!"),
                ],
            }[kind]
        )
        if self.chance(0.15):
            return self.pick(prefixes) + self.operand(operand_kind, depth)
        text = self.operand(operand_kind, depth)
        for _ in range(self.pick([1, 1, 1, 2, 3])):
            text += f" {self.pick(operators)} {self.operand(operand_kind, depth)}"
        return text

    def choice(self, kind, depth):
        def result():
            return self.operand(kind, depth)

        match self.random.randrange(6):
            case 0:
                return f"{self.operand('boolean', depth)} ? {result()} : {result()}"
            case 1:
                return f"ifThenElse({self.operand('boolean', depth)}, {result()}, {result()})"
            case 2:
                return f"{self.pick([result(), self.attribute(kind)])} ?: ({result()})"
            case 3:
                return f"({self.operand('list', depth)})[{self.operand('integer', 0)}]"
            case 4 if not self.in_record:
                return f"({self.operand('record', depth)}).{self.pick(FIELDS)}"
        return f'({self.operand("record", 0)})["{self.pick(FIELDS).upper()}"]'
