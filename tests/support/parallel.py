"""A pytest plugin that spreads the tests over workers, and spares each of them needless CPU."""

import gc
import os

_WORKERS_PER_CORE = 2  # a test with a control plane waits for about half of its time
_MOST_WORKERS = 8
_SANDBOXES = {"sandbox", "gated_sandbox"}


def pytest_configure():
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads spin
    # CPU is scarcer than memory, so the control plane and the tests collect garbage less often.
    os.environ.setdefault("GOGC", "400")
    gc.set_threshold(50_000)


def pytest_collection_finish():
    gc.freeze()  # or each full collection visits every module and every test


def pytest_xdist_auto_num_workers():
    return min(_WORKERS_PER_CORE * len(os.sched_getaffinity(0)), _MOST_WORKERS)


def pytest_collection_modifyitems(config, items):
    """Files that use a control plane go first, and the quick ones fill the gaps at the end."""
    if hasattr(config, "workerinput"):
        slow = {item.path for item in items if _SANDBOXES.intersection(item.fixturenames)}
        items.sort(key=lambda item: item.path not in slow)
