"""Tunes garbage collection while a command loads its modules or reads a whole cluster."""

import atexit
import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def rarely_collecting() -> Iterator[None]:
    """Makes collections rare, for work that creates very many objects and keeps them all."""
    atexit.register(gc.freeze)  # skips a slow collection when the interpreter exits
    usual = gc.get_threshold()
    gc.set_threshold(100_000, 50, 100)
    try:
        yield
    finally:
        gc.set_threshold(*usual)


@contextmanager
def loading_modules() -> Iterator[None]:
    """Keeps the collector away from the modules that a block imports, which are never freed."""
    atexit.register(gc.freeze)
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
