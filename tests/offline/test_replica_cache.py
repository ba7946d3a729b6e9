"""Pods that are admitted as copies of an earlier one."""

import pytest

from scheduler.offline.inputs.entry import InputError
from scheduler.sandbox.manifests import pod
from tests.support.simulating import inventory_of


def test_each_comes_out_as_it_would_alone():
    pods = [pod("a", cpu=1), pod("b", cpu=1), pod("c", cpu=2), pod("d", cpu=1, namespace="other")]
    together = inventory_of(*pods).objects
    for each in pods:
        assert inventory_of(each).objects.items() <= together.items()


@pytest.mark.parametrize("name", ["", "n" * 254, 7, "\ud800"], ids=ascii)
def test_a_bad_name_is_refused_after_a_good_one(name):
    with pytest.raises(InputError):
        inventory_of(pod("good"), pod(name))
