"""A pytest plugin that spreads the tests over workers, and spares each of them needless CPU."""

import gc
import os
import ssl
from pathlib import Path

_WORKERS_PER_CORE = 2  # a test with a control plane waits for about half of its time
_MOST_WORKERS = 8
_SANDBOXES = {"sandbox", "gated_sandbox"}
_LONGEST = {"faults", "parity"}


def pytest_configure():
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads spin
    os.environ.setdefault("GOMAXPROCS", "1")  # so do Go's, and no core is free for a second one
    # CPU is scarcer than memory, so the control plane and the tests collect garbage less often.
    os.environ.setdefault("GOGC", "400")
    gc.set_threshold(50_000)
    _read_authorities_on_demand()


def pytest_collection_finish():
    gc.freeze()  # or each full collection visits every module and every test


def pytest_xdist_auto_num_workers():
    return min(_WORKERS_PER_CORE * len(os.sched_getaffinity(0)) + 1, _MOST_WORKERS)


def pytest_collection_modifyitems(config, items):
    """Orders the files for the workers, so that no core is idle.

    Files that wait for a control plane alternate with files that only compute. The longest go
    first, and short ones fill the gaps at the end.
    """
    if not hasattr(config, "workerinput"):
        return
    waiting = {item.path for item in items if _SANDBOXES.intersection(item.fixturenames)}
    computing = {item.path for item in items} - waiting
    places = _spread(waiting, over=0.7) | _spread(computing, over=1)
    items.sort(key=lambda item: (places[item.path], item.path))


def _read_authorities_on_demand():
    """Importing aiohttp parses the system's bundle of authorities three times, in every Berth.

    Where the bundle's folder has each authority in a file of its own too, the folder is enough.
    """
    bundle, folder, *_ = ssl.get_default_verify_paths()
    is_in_folder = bundle and folder and Path(bundle).resolve().parent.samefile(folder)
    if is_in_folder and any(Path(folder).glob("*.0")):
        os.environ |= {"SSL_CERT_FILE": os.devnull, "SSL_CERT_DIR": folder}


def _spread(files, over):
    """Gives the files evenly spaced places, from 0 to `over`."""
    ordered = sorted(files, key=lambda file: (_LONGEST.isdisjoint(file.parts), file))
    return {file: over * index / len(ordered) for index, file in enumerate(ordered)}
