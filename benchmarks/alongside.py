"""Work that goes on in a thread while something else is measured."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager


@contextmanager
def alongside(work: Callable[[threading.Event], None]) -> Iterator[None]:
    """`work` must return once its event is set. What it raised is raised after the block."""
    stopping = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        task = pool.submit(work, stopping)
        try:
            yield
        finally:
            stopping.set()
        task.result()
