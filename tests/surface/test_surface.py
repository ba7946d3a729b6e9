"""The public surface, against what is pinned of it."""

import pytest

from tests.surface.areas import AREAS, present
from tests.surface.documented import promised
from tests.surface.listing import PINNED, additions, breaks, read


@pytest.mark.parametrize("area", AREAS)
def test_the_surface_is_the_pinned_one(area, request):
    pinned = read(PINNED / f"{area}.txt")
    now = promised(area, present(area, lambda: request.getfixturevalue("cluster")), pinned)
    if broken := breaks(pinned, now):
        pytest.fail("\n".join(["This breaks what is released:", *broken]), pytrace=False)
    if added := additions(pinned, now):
        advice = "The docs show this, or users store it. Pin it with `python -m tests.surface`:"
        pytest.fail("\n".join([advice, *added]), pytrace=False)


def test_every_listing_is_checked():
    assert {each.stem for each in PINNED.iterdir()} == set(AREAS)
