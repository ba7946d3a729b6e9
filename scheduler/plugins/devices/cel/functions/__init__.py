"""The operators and functions that selectors may call. Each module registers its own on import."""

from scheduler.plugins.devices.cel.functions import (  # noqa: F401
    addresses,
    conversions,
    lists,
    operators,
    optionals,
    patterns,
    quantities,
    strings,
    times,
    urls,
    versions,
)
from scheduler.plugins.devices.cel.functions.registry import call, is_declared

__all__ = ["call", "is_declared"]
