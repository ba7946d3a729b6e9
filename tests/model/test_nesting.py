import json

from hypothesis import given
from hypothesis import strategies as st

from scheduler.cli.live import manifest_of
from scheduler.model.decode import PODS
from scheduler.model.nesting import pruned
from scheduler.offline.diagnosis.cluster import Cluster
from scheduler.sandbox.manifests import pod
from tests.support.fuzzing import with_deep_field

TEXT = st.text('[]{}"\\a')
VALUES = st.recursive(
    TEXT, lambda inner: st.lists(inner) | st.dictionaries(TEXT, inner), max_leaves=5
)


def nested(value, levels):
    return "[" * levels + json.dumps(value) + "]" * levels


@given(VALUES)
def test_only_what_is_too_deep_goes_whatever_the_strings_hold(value):
    lines = [nested(value, 1), nested(value, 500), nested(value, 100)]
    expected = [lines[0], "[" * 128 + "]" * 128, lines[2]]
    assert pruned("\n".join(lines).encode()).decode().split("\n") == expected


def test_an_item_may_be_too_deep_although_its_page_was_not():
    item = with_deep_field(pod("deep")).encode()
    assert manifest_of(PODS, item)["metadata"]["name"] == "deep"
    assert [each.name for each in Cluster(0).add(PODS, [item])] == ["deep"]
