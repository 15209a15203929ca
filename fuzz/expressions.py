"""Coverage-guided fuzzing of the expression language. Needs `pip install atheris`. From the checkout's root:

    python -m fuzz.expressions -max_total_time=120

What must hold for every input is in tests/expressions/properties.py. Add each finding to test_properties.py.
"""

import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["berth"]):
    from tests.expressions.generator import Generator
    from tests.expressions.properties import FRAGMENTS, check_text


def check(data):
    check_text(data.decode("utf-8", "surrogateescape"))


def main():
    with tempfile.TemporaryDirectory() as folder:
        corpus, words = Path(folder, "corpus"), Path(folder, "words")
        corpus.mkdir()
        generator = Generator(seed=1)
        for number in range(500):
            (corpus / str(number)).write_text(generator.expression(), encoding="utf-8")
        escaped = ("".join(f"\\x{byte:02x}" for byte in fragment.encode()) for fragment in FRAGMENTS)
        words.write_text("".join(f'"{word}"\n' for word in escaped), encoding="ascii")
        atheris.Setup([sys.argv[0], f"-dict={words}", "-timeout=5", *sys.argv[1:], str(corpus)], check)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
