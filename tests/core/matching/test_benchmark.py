from benchmarks import core


def test_the_benchmark_still_runs_and_places_what_it_says():
    assert [each["decisions"] for each in core.one_shape(50).values()] == [100, 50]
    assert all(each["decisions"] > 10 for each in core.gangs(50).values())
    assert all(size > 0 for size in core.memory(50).values())
    assert "1,000 that never run" in core.neighbours(50)
    assert core.busy_cluster(nodes=20, jobs=40, shapes=10, pools=2).decisions
