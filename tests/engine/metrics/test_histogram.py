from hypothesis import given
from hypothesis import strategies as st
from prometheus_client import CollectorRegistry, Histogram

from scheduler.engine.metrics.histogram import LoopHistogram

BUCKETS = [0.001, 0.5, 2]


@given(st.lists(st.tuples(st.sampled_from("ab"), st.sampled_from(BUCKETS) | st.floats(0, 3))))
def test_it_reads_as_the_librarys_own(observations):
    ours = LoopHistogram(
        "took", "How long.", ["who"], buckets=BUCKETS, registry=CollectorRegistry()
    )
    theirs = Histogram("took", "How long.", ["who"], buckets=BUCKETS, registry=CollectorRegistry())
    for who, value in observations:
        ours.labels(who).observe(value)
        theirs.labels(who).observe(value)
    (mine,), (reference,) = ours.collect(), theirs.collect()
    assert mine.samples == [each for each in reference.samples if each.name != "took_created"]
