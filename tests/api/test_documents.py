import codecs
import json
import tracemalloc

import pytest

from berth.api.documents import DocumentError, load_file, load_text

TEXT = """kind: Job
spec: {walltime: 1:30:00, on: 2030-01-01T00:00:00Z}
---
---
kind: Queue
note: |
  a
  b
"""


def bodies(documents):
    return [document.body for document in documents]


def test_times_stay_text_and_each_document_knows_its_line():
    job, queue = load_text(TEXT, "f")
    assert job.body["spec"] == {"walltime": "1:30:00", "on": "2030-01-01T00:00:00Z"}
    assert (job.where, queue.where) == ("f:1", "f:5")


def test_a_file_saved_on_windows_reads_the_same(tmp_path):
    path = tmp_path / "f.yaml"
    path.write_bytes(codecs.BOM_UTF8 + TEXT.replace("\n", "\r\n").encode())
    assert bodies(load_file(path)) == bodies(load_text(TEXT, "f"))


@pytest.mark.parametrize("indent", [None, 2, "\t"])
def test_a_json_list_gives_its_items(indent):
    items = [{"kind": "Job", "note": "\U0001f600 a/b", "size": 1e30}, {"kind": "Queue"}]
    assert bodies(load_text(json.dumps({"kind": "List", "items": items}, indent=indent), "f")) == items


def test_anchors_and_merges():
    (document,) = load_text("a: &a {x: 1, y: 2}\nb: {<<: *a, y: 3}\nc: &c {<<: *a, x: 5}\nd: {<<: *c}", "f")
    assert (document.body["b"], document.body["d"]) == ({"x": 1, "y": 3}, {"x": 5, "y": 2})


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a: 1\nb: 2\na: 3\n", "f:3: 'a' is given twice"),
        ("a: [1\nb: 2\n", "f:2: did not find expected"),
        ("a: !!python/object/apply:os.getcwd []\n", "f:1: could not determine a constructor"),
        ("a: &a [*a]\n", "f:1: aliases expand"),
        ("[" * 101 + "]" * 101, "f:1: is nested more than 100 deep"),
        ("[" * 100_000, "f:1: "),
        ("a: \0", "f: unacceptable character"),
        ("? [a]\n: b\n", "f:1: found unhashable key"),
        ("a: !!bool maybe\n", "f:1: "),
        ("a: !!int ''\n", "f:1: "),
        ("a: !!int [1]\n", "f:1: "),
        ("a: !!binary aGk=\n", "f:1: "),
        ("a: !!set {x}\n", "f:1: "),
    ],
    ids=lambda value: value[:25],
)
def test_errors_name_the_file_and_the_line(text, expected):
    with pytest.raises(DocumentError) as caught:
        load_text(text, "f")
    assert str(caught.value).startswith(expected)


@pytest.mark.parametrize(
    "bomb",
    [
        "l0: &l0 x\n" + "".join(f"l{n + 1}: &l{n + 1} [{f'*l{n}, ' * 9}]\n" for n in range(30)),
        "l0: &l0 {a: 1}\n" + "".join(f"l{n + 1}: &l{n + 1} {{<<: [{f'*l{n}, ' * 9}]}}\n" for n in range(30)),
        f"text: &t {'x' * 200_000}\nrow: &r [{'*t, ' * 500}]\nall: [{'*r, ' * 500}]\n",
    ],
    ids=["lists", "merges", "a long string"],
)
def test_an_alias_bomb_is_refused_before_it_is_built(bomb):
    tracemalloc.start()
    try:
        with pytest.raises(DocumentError, match="aliases expand to more than"):
            load_text(bomb, "f")
        assert tracemalloc.get_traced_memory()[1] < 5_000_000
    finally:
        tracemalloc.stop()


def test_files_that_cannot_be_read(tmp_path):
    (tmp_path / "wide").write_text("a: 1", encoding="utf-16")
    for name, cause in (("wide", "is not UTF-8"), ("none", "No such file"), ("", "Is a directory")):
        with pytest.raises(DocumentError, match=cause):
            load_file(tmp_path / name)
