import gzip

import pytest

from tests.support.objects import manifest
from tests.support.world import node

HEADER = "; Computer: a small one\n; MaxProcs: 4\n"


def line(number, submit=0, run=10, size=1, limit=100, allocated=None, status=1, user=1, queue=-1):
    fields = [number, submit, -1, run, size if allocated is None else allocated, -1, -1, size, limit, -1]
    return " ".join(map(str, [*fields, status, user, -1, -1, queue, -1, -1, -1])) + "\n"


EASY = HEADER + line(1, 0, 100, 3) + line(2, 1, 50, 4) + line(3, 2, 30, limit=200) + line(4, 3, 20, limit=97)


def test_a_trace_backfills_by_its_requested_times(simulate):
    times = simulate.times(simulate.write("log.swf", EASY), "--order", "fifo", "--holds", 1)
    assert times == [("job-1", 0, 100), ("job-4", 3, 23), ("job-2", 100, 150), ("job-3", 150, 180)]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("log.swf.gz", gzip.compress(EASY.encode())),
        ("log.txt", EASY),
        ("log.swf", "\ufeff" + EASY.replace("\n", "\r\n\r\n").replace(" ", "\t")),
        ("log.swf", b"; Universit\xe9\n" + EASY.encode()),
        ("log.swf", HEADER + "".join(reversed(EASY.splitlines(keepends=True)[2:]))),
    ],
    ids=["gzip", "any name", "BOM, CRLF and tabs", "Latin-1 comment", "out of order"],
)
def test_every_form_of_a_trace_gives_the_same_run(simulate, name, content):
    expected = simulate.times(simulate.write("clean.swf", EASY))
    assert simulate.times(simulate.write(name, content)) == expected


def test_odd_jobs_are_ordinary_and_reported(simulate):
    odd = line(1, run=0) + line(2, run=500) + line(3, run=500, limit=-1) + line(4, size=-1, allocated=2)
    odd += line(5, run=-1) + line(6, size=-1) + line(7, size=5) + line(3, status=2)
    data = simulate.data(simulate.write("log.swf", HEADER + odd), "--order", "fifo")
    assert [(task["end"] - task["start"], task["cpu"], task["outcome"]) for task in data["tasks"]] == [
        *((0, 1, "Succeeded"), (100, 1, "WalltimeExceeded"), (500, 1, "Succeeded"), (10, 2, "Succeeded"))
    ]
    assert data["jobs"][-1]["reason"] == "Unsatisfiable"
    assert [note.removeprefix("log.swf: 1 job ") for note in data["notes"]] == [
        "with a run time of 0: ended at the start",
        "that ran past the requested time: killed at that time",
        "with no requested time: run with no walltime",
        "with no requested processors: given those allocated",
        "with no run time: left out",
        "with no processor count: left out",
        "with part of a run that an earlier line sums up: left out",
    ]


def test_a_trace_runs_on_given_nodes_under_given_policy(simulate):
    routes = [{"when": "MY.TraceQueue == 7", "to": "seven"}]
    site = [manifest("Queue", "default", routes=routes), manifest("Queue", "seven")]
    site += [node(f"n{number}", 4) for number in range(3)]
    data = simulate.data(
        simulate.write("log.swf", line(1, size=6, queue=7)), simulate.write("site.yaml", *site)
    )
    assert (data["tasks"][0]["nodes"], data["tasks"][0]["cpu"]) == (["n0", "n1"], 3)
    assert (data["jobs"][0]["user"], data["jobs"][0]["queue"]) == ("user-1", "seven")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (HEADER + "1 0 -1 10\n", ":3: a job needs 18 fields with spaces between; this line has 4"),
        (HEADER + line(1, run="1O"), ":3: field 4 (run time): '1O' is not a number"),
        (HEADER + line(1, limit="nan"), ":3: field 9 (requested time): 'nan' is not a number"),
        (HEADER + line(1, submit=-5), ":3: field 2 (submit time): '-5' is not from 0 to"),
        (HEADER + line(1, size=1.5, allocated=1), ":3: field 8 (requested processors): '1.5' is not a whole"),
        ("; MaxProcs: many\n" + line(1), ":1: MaxProcs: 'many' is not a number of processors"),
        (line(1), ": does not give the machine's size"),
        (HEADER, ": holds no jobs"),
        (EASY.encode("utf-16"), ": is not UTF-8 text"),
    ],
)
def test_a_mistake_is_named_with_its_line_and_field(simulate, content, message):
    assert simulate.error(simulate.write("log.swf", content)).startswith(f"log.swf{message}")


def test_a_cut_archive_is_refused(simulate):
    name = simulate.write("log.swf.gz", gzip.compress(EASY.encode())[:-12])
    assert simulate.error(name).startswith("log.swf.gz: cannot be decompressed")
