import pytest

from scheduler.cache.cache import Cache
from scheduler.sdk import NODES, PODS, Kind, Object, PluginError, decoder_for

THINGS = Kind("example.com/v1", "Thing", "things", decoder_for(Object))


class Versions:
    kinds = (THINGS,)

    def __init__(self):
        self.held = set()

    def update(self, old, new):
        if new and new.resource_version == "poison":
            raise ValueError("unreadable")
        if old:
            self.held.remove((old.name, old.resource_version))
        if new:
            self.held.add((new.name, new.resource_version))


def put(cache, name, version):
    cache.store(THINGS).put(Object(name=name, resource_version=version))


def test_an_instance_that_a_plugin_holds_goes_on_hearing_after_a_fault(caplog):
    cache = Cache(kinds=[THINGS])
    held = cache.summary(Versions)
    for name, version in ("a", "1"), ("a", "poison"), ("a", "poison"), ("b", "1"), ("c", "poison"):
        put(cache, name, version)
    assert held.held == {("a", "1"), ("b", "1")}
    assert [(record.getMessage(), bool(record.exc_info)) for record in caplog.records] == [
        ("summary Versions missed a change to a: ValueError('unreadable')", True),
        ("summary Versions missed a change to c: ValueError('unreadable')", False),
    ]
    put(cache, "a", "2")
    cache.store(THINGS).remove(Object(name="c"))
    assert held.held == cache.summary(Versions).held == {("a", "2"), ("b", "1")}
    put(cache, "b", "2")
    assert held.held == cache.summary(Versions).held == {("a", "2"), ("b", "2")}


def test_a_view_gives_no_summary_that_lacks_an_object():
    cache = Cache(kinds=[THINGS])
    for _ in range(3):
        cache.summary(Versions)
        put(cache, "a", "poison")
        with pytest.raises(PluginError, match="summary Versions failed on a: ValueError"):
            cache.summary(Versions)
        put(cache, "a", "1")
    assert cache.summary(Versions).held == {("a", "1")}
    assert len(cache.store(THINGS).subscriptions) == 2  # the first instance, and the latest


def test_a_summary_of_no_kinds_is_one_shared_instance():
    cache, empty = Cache(), type("Empty", (Versions,), {"kinds": ()})
    assert cache.summary(empty) is cache.overlay().summary(empty)


@pytest.mark.parametrize(
    ("kind", "advice"), [(PODS, "`pods_on`"), (NODES, "`nodes`"), (THINGS, "`watches`")]
)
def test_a_kind_that_has_no_store_says_what_to_do(kind, advice):
    cache, summary = Cache(), type("Of", (Versions,), {"kinds": (kind,)})
    for ask in (
        lambda: cache.find(kind),
        lambda: cache.get(kind, "a"),
        lambda: cache.summary(summary),
    ):
        with pytest.raises(PluginError, match=advice):
            ask()
