from fractions import Fraction
from math import ceil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scheduler.model.quantity import NANO, is_extended, parse_resources, to_nanos


@pytest.mark.parametrize(
    ("resource", "quantity", "amount"),
    [
        ("cpu", "500m", 500),
        ("cpu", "1.5", 1500),
        ("cpu", ".1", 100),
        ("cpu", "1n", 1),
        ("cpu", "1500u", 2),
        ("cpu", 2, 2000),
        ("cpu", 0.1, 100),
        ("memory", "1Ki", 1024),
        ("memory", "1.5Gi", 3 * 2**29),
        ("memory", "1k", 1000),
        ("memory", "+1M", 10**6),
        ("memory", "1E", 10**18),
        ("memory", "1E3", 1000),
        ("memory", "12e-1", 2),
        ("memory", "400m", 1),
        ("memory", "7Ei", 7 * 2**60),
        ("memory", "100Ei", 2**63 - 1),
        ("memory", "1e30", 10**30),
        ("memory", "1e999999999", 10**40),
        ("memory", "1e-999999999", 1),
        ("memory", "0e999999999", 0),
    ],
)
def test_a_quantity_is_exact_and_rounded_up(resource, quantity, amount):
    assert parse_resources({resource: quantity}) == {resource: amount}


@pytest.mark.parametrize(
    "text", ["", "m", ".", "1K", "1 Gi", "1Gi2", "1e", "\u0661", "nan", "9" * 5000]
)
def test_other_text_is_refused_with_an_example(text):
    with pytest.raises(ValueError, match="is not a quantity; write it like 500m"):
        to_nanos(text)


@given(
    st.integers(0, 10**12), st.integers(0, 10**12), st.sampled_from(["m", "", "G", "Mi", "e-11"])
)
def test_it_agrees_with_fractions(whole, fraction, suffix):
    units = {"m": Fraction(1, 1000), "": 1, "G": 10**9, "Mi": 2**20, "e-11": Fraction(1, 10**11)}
    number = f"{whole}.{fraction}"
    assert to_nanos(number + suffix) == ceil(Fraction(number) * units[suffix] * NANO)


def test_only_vendors_resources_are_extended():
    names = ["cpu", "hugepages-2Mi", "kubernetes.io/batch-cpu", "nvidia.com/gpu"]
    assert list(filter(is_extended, names)) == ["nvidia.com/gpu"]
