import pytest
from rich.console import Console

from benchmarks.measure import Result
from benchmarks.report import Comparison
from benchmarks.timeline import Sample, Timeline

TIMELINE = Timeline(
    [
        Sample(time=0, revision=100, cpu=0, memory=0, servers_cpu=0),
        Sample(time=1, revision=100, cpu=0.5, memory=0, servers_cpu=0),
        Sample(time=2, revision=110, cpu=1.5, memory=0, servers_cpu=0),
        Sample(time=3, revision=110, cpu=1.5, memory=0, servers_cpu=0),
    ]
)


def test_a_write_is_dated_between_the_samples_around_it():
    assert [TIMELINE.time_of(revision) for revision in (101, 105, 110)] == [1.1, 1.5, 2]


def test_cpu_is_read_between_the_samples_around_a_moment():
    assert [TIMELINE.cpu_at(moment) for moment in (0.5, 1.5, 3)] == [0.25, 1, 1.5]


@pytest.mark.parametrize(("seconds", "writes"), [(1, 0), (1.5, 10), (60, 10)])
def test_recent_writes_are_counted(seconds, writes):
    assert TIMELINE.writes_in_last(seconds) == writes


def test_the_ratio_is_berths_median_over_kube_schedulers():
    def runs(*speeds):
        return [Result(speed, *[1] * 9, dropped_events=0) for speed in speeds]

    both = {"kube-scheduler": runs(100, 900, 200), "berth": runs(500, 10, 600)}
    comparison = Comparison("plain", 5, 5, both)
    console = Console(record=True, width=100)
    console.print(*comparison.as_tables())

    assert comparison.ratios()["pods_per_second"] == 2.5
    assert "last bind 200 (100-900) 500 (10-600) 2.50x" in " ".join(console.export_text().split())
