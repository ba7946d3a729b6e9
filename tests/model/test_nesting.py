import json

from hypothesis import given
from hypothesis import strategies as st

from scheduler.model.nesting import pruned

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
