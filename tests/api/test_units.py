import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from berth.api import units
from berth.api.indexes import MAX_TASKS, Array, Positions

seeded = settings(derandomize=True, max_examples=100, deadline=None, database=None)


@pytest.mark.parametrize(
    ("resource", "written", "amount"),
    [
        *(("cpu", 2, 2000), ("cpu", 0.5, 500), ("cpu", "500m", 500), ("cpu", "1e-4", 1), ("cpu", 0.29, 290)),
        *(("memory", "8Gi", 2**33), ("memory", "1.5G", 15 * 10**8), ("memory", "12e6", 12 * 10**6)),
        *(("memory", "1E", 10**18), ("memory", "1288490188800m", 1288490189), ("x", "1k", 1000)),
    ],
)
def test_quantities_are_read_as_kubernetes_reads_them(resource, written, amount):
    assert units.parse_amount(resource, written) == amount


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        *((each, "is not a quantity") for each in ("-1", "NaN", "", True, float("inf"))),
        *((each, "too large") for each in ("1e999", "9" * 5000)),
        *(("8GB", "write 8Gi"), ("4 Gi", "write 4Gi"), ("2g", "write 2Gi"), ("8Ei", "too large")),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_quantities_say_what_to_write(written, cause):
    with pytest.raises(ValueError, match=cause) as caught:
        units.parse_amount("memory", written)
    assert len(str(caught.value)) < 200


@seeded
@given(st.sampled_from(["cpu", "memory", "example.com/x"]), st.integers(0, 2**50), st.integers(0, 10))
def test_an_amount_is_written_exactly(resource, amount, shift):
    assert units.parse_amount(resource, units.format_amount(resource, amount << shift)) == amount << shift


@pytest.mark.parametrize(
    ("written", "span"),
    [("2+", (2000, units.UNBOUNDED)), ("500m-8", (500, 8000)), ("ALL", units.ALL), ("1e-1", (100, 100))],
)
def test_spans_of_cores(written, span):
    assert units.parse_span("cpu", written) == span


@pytest.mark.parametrize(
    ("written", "cause"), [("8-2", "write 2-8"), (0, "more than 0"), ("+", "not a quantity")]
)
def test_bad_spans(written, cause):
    with pytest.raises(ValueError, match=cause):
        units.parse_span("cpu", written)


@pytest.mark.parametrize(
    ("written", "seconds"),
    [("1h30m", 5400), ("2d", 172800), ("1.5s", 1.5), ("1-02:03:04", 93784), ("48:00:00", 172800)],
)
def test_durations(written, seconds):
    assert units.parse_duration(written) == seconds
    assert units.parse_duration(units.format_duration(seconds)) == int(seconds)


@pytest.mark.parametrize(
    ("written", "cause"), [(30, "30s or 30m"), ("3:00", "with a unit"), ("9999d", "ten years")]
)
def test_bad_durations(written, cause):
    with pytest.raises(ValueError, match=cause):
        units.parse_duration(written)


def test_a_time_needs_its_zone():
    assert units.format_time(units.parse_time("2030-01-01T10:00:00+02:00")) == "2030-01-01T08:00:00Z"
    with pytest.raises(ValueError, match="has no time zone"):
        units.parse_time("2030-01-01T10:00:00")


def test_an_arrays_indexes():
    assert list(Array("20, 1-8:3")) == [1, 4, 7, 20]
    assert len(Array(f"1-{MAX_TASKS}")) == MAX_TASKS


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        ("1-1000000000", "has 1,000,000,000 tasks; the most is 1,000,000"),
        ("0-999999999999999999," * 20 + "1", "tasks; the most is"),
        ("1," * 100_000 + "1", "more than 1000 parts"),
        ("1-10,5", "overlap"),
        ("1-10%2", "maxParallel"),
        ("10-1", "counts upwards"),
        ("3000000000", "index above"),
        ("", "is not an index"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_arrays(written, cause):
    with pytest.raises(ValueError, match=cause):
        Array(written)


@seeded
@given(st.lists(st.integers(0, 30), unique=True))
def test_a_set_of_tasks_is_written_and_read_back(members):
    array, positions = Array("0-9,10-50:4,100,200-216:2"), Positions()
    for each in members:
        positions.add(each, each + 1)
    back = array.parse(array.format(positions))
    assert [each for each in range(len(array)) if each in back] == sorted(members)
    assert back.first_absent(0) == min(set(range(32)) - set(members))
