"""`python -m tests.surface` adds what has become public to the listings. It removes nothing."""

import sys

from scheduler.sandbox import Sandbox
from tests.surface.areas import AREAS, present
from tests.surface.listing import PINNED, extend

with Sandbox() as sandbox:
    listings = {area: present(area, lambda: sandbox) for area in AREAS}
broken = [line for area, now in listings.items() for line in extend(PINNED / f"{area}.txt", now)]
sys.exit("\n".join(["This would break what is released:", *broken]) if broken else 0)
