"""Coverage-guided fuzzing of the script importers. Needs `pip install atheris`. From the checkout's root:

    python -m fuzz.importers -max_total_time=120

What must hold for every input is in tests/importers/properties.py. Add each finding to test_properties.py.
"""

import random
import re
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["berth.importers"]):
    from tests.importers.properties import HEADS, check_script, sample

# These would have the importer search this machine's own files.
_LEAVES_ITS_FOLDER = re.compile(r"(matching|include|from)[^\n]*/", re.IGNORECASE)


def check(data):
    text = data.decode("utf-8", "replace")
    if not _LEAVES_ITS_FOLDER.search(text):
        check_script(text)


def main():
    with tempfile.TemporaryDirectory() as corpus:
        source = random.Random(1)
        for number, dialect in enumerate([*HEADS] * 100):
            Path(corpus, str(number)).write_text(sample(source, dialect), encoding="utf-8")
        atheris.Setup([sys.argv[0], "-timeout=30", "-max_len=600", *sys.argv[1:], corpus], check)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
