"""Imports only the parts of kubernetes_asyncio that Berth uses.

The library's `__init__` files import about 900 generated modules, which would take a fifth of
Berth's start-up time. This module therefore skips those files.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec, module_from_spec
from typing import Final

__all__ = ["ApiClient", "ConfigException", "Configuration", "load_incluster_config"]

_LIBRARY: Final = "kubernetes_asyncio"
_PACKAGES: Final = ("", ".client", ".client.models", ".config")


@contextmanager
def _empty_packages() -> Iterator[None]:
    """Stubs the packages, then restores `sys.modules` so that kopf can import the whole library."""
    if _LIBRARY in sys.modules:
        yield
        return
    for package in _PACKAGES:
        if spec := find_spec(_LIBRARY + package):
            sys.modules[spec.name] = module_from_spec(spec)
    try:
        yield
    finally:
        for name in list(sys.modules):
            if name.partition(".")[0] == _LIBRARY:
                del sys.modules[name]


with _empty_packages():
    from kubernetes_asyncio.client.api_client import ApiClient
    from kubernetes_asyncio.client.configuration import Configuration

    # `incluster_config` imports this name from the package.
    vars(sys.modules[f"{_LIBRARY}.client"])["Configuration"] = Configuration
    from kubernetes_asyncio.config.config_exception import ConfigException
    from kubernetes_asyncio.config.incluster_config import load_incluster_config
