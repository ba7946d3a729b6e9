import pytest

from scheduler.sdk import Taint, Toleration


@pytest.mark.parametrize(
    ("value", "operator", "bound", "is_tolerated"),
    [
        ("1000", "Gt", "950", True),
        ("950", "Gt", "950", False),
        ("900", "Gt", "950", False),
        ("-5", "Lt", "0", True),
        ("950", "Lt", "950", False),
        ("1000", "Lt", "950", False),
        (str(2**63 - 1), "Gt", "1", True),
        (str(2**63), "Gt", "1", False),
        ("9" * 5000, "Gt", "1", False),
        *((odd, "Gt", "1", False) for odd in ("", "high", "02", "+2", "2.5", "1_0", "\u0662")),
        ("2", "Gt", "01", False),
        ("2", "Ge", "1", False),
    ],
    ids=lambda each: str(each)[:20],
)
def test_gt_and_lt_compare_the_taints_value_as_an_integer(value, operator, bound, is_tolerated):
    taint = Taint("sla", "NoSchedule", value)
    assert taint.is_tolerated([Toleration("sla", operator, bound)]) == is_tolerated
    assert not taint.is_tolerated([Toleration("other", operator, bound)])
    assert not taint.is_tolerated([Toleration("sla", operator, bound, "NoExecute")])
