"""What a live Berth notes of its decision on the pod that it binds."""

import msgspec

from scheduler.explain.keys import SUMMARY
from scheduler.sdk import Pod


class Noted(msgspec.Struct, frozen=True, rename="camel"):
    feasible: int
    decided_at: float | None = None


def noted_on(bound: Pod, pending: Pod) -> Noted | None:
    """A note that the pod had before its bind was copied from another pod."""
    text = bound.annotations.get(SUMMARY)
    if text is None or text == pending.annotations.get(SUMMARY):
        return None
    try:
        return msgspec.json.decode(text, type=Noted)
    except (msgspec.DecodeError, RecursionError):
        return None
