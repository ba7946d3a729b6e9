"""`python -m tests.surface` adds what has become public to the listings. It removes nothing."""

import sys

from scheduler.sandbox import Sandbox
from tests.surface.areas import AREAS, present
from tests.surface.documented import promised
from tests.surface.listing import PINNED, extend, read

broken = []
with Sandbox() as sandbox:
    for area in AREAS:
        path = PINNED / f"{area}.txt"
        broken += extend(path, promised(area, present(area, lambda: sandbox), read(path)))
sys.exit("\n".join(["This would break what is released:", *broken]) if broken else 0)
