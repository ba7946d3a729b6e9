"""Reads the decision summary that a live Berth writes into a bound pod's annotations."""

import msgspec

from scheduler.explain.keys import SUMMARY
from scheduler.sdk import Pod


class Noted(msgspec.Struct, frozen=True, rename="camel"):
    feasible: int
    decided_at: float | None = None


def noted_on(bound: Pod, pending: Pod) -> Noted | None:
    """Returns the summary, unless the pod had it before the bind, as a copied pod would."""
    text = bound.annotations.get(SUMMARY)
    if text is None or text == pending.annotations.get(SUMMARY):
        return None
    try:
        return msgspec.json.decode(text, type=Noted)
    except (msgspec.DecodeError, RecursionError):
        return None
