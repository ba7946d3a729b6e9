"""Kubernetes' own pod groups in a profile that cannot place them."""

from scheduler.sdk.testing import node
from tests.support.dialects import native
from tests.support.harness import Harness


async def test_a_member_stays_pending_in_a_profile_without_coscheduling():
    profile = {"plugins": {"multiPoint": {"disabled": [{"name": "Coscheduling"}]}}}
    async with Harness(node("a"), *native("w", 1)[1], profiles=[profile]) as harness:
        assert "enable Coscheduling in its profile" in harness.reports["w-native-0"].message
