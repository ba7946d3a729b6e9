"""Decodes replies of tens of megabytes in small pieces, so that the event loop is not stalled."""

import re
from collections.abc import Iterator, Mapping
from typing import Final

from scheduler.sdk import CPU, Quantity, parse_resources

_SLICE_BYTES: Final = 64 * 1024


def slices(reply: bytes | bytearray, list_name: str, closing: bytes) -> Iterator[bytes]:
    """Splits a reply into documents of the same shape, each with some items of its long list.

    Even skipping the whole list in one call would stall the loop. Every item starts with the same
    key, and quotes inside strings are escaped, so a search finds the boundaries between items.
    `closing` ends each document but the last, which keeps the reply's own ending.
    """
    first = re.compile(rb'"%b"\s*:\s*\[\s*(\{\s*"\w+")' % list_name.encode()).search(reply)
    if first is None:
        yield bytes(reply)
        return
    between = re.compile(rb"(,)\s*%b\s*:" % re.escape(first[1]))
    start = first.start(1)
    opening = bytes(reply[:start])
    while gap := between.search(reply, start + _SLICE_BYTES):
        yield opening + reply[start : gap.start()] + closing
        start = gap.end(1)
    yield opening + reply[start:]


def parse_usage(quantities: Mapping[str, Quantity]) -> dict[str, int]:
    return {name: parse_amount(name, quantity) for name, quantity in quantities.items()}


def parse_amount(resource: str, quantity: Quantity) -> int:
    """Parses `n` and `Ki` directly: measurements never repeat, so caching them is useless."""
    if isinstance(quantity, str) and quantity.isascii() and len(quantity) < 18:
        if resource == CPU:
            if quantity[-1:] == "n" and quantity[:-1].isdecimal():
                return -(-int(quantity[:-1]) // 1_000_000)
        elif quantity[-2:] == "Ki" and quantity[:-2].isdecimal():
            return int(quantity[:-2]) << 10
    return max(parse_resources({resource: quantity})[resource], 0)
