"""Formats the whole record of an attempt as annotations, within the API server's size limit."""

import json
from collections.abc import Mapping
from typing import Final

from scheduler.explain import keys
from scheduler.explain.record import Record
from scheduler.explain.simulator_format import Results
from scheduler.model.base import MOST_ANNOTATION_BYTES
from scheduler.model.names import is_qualified_name

_MOST_BYTES: Final = 192 * 1024
_LEFT_FOR_OTHERS: Final = 8 * 1024
"""Bytes left for the annotations that the Binding, the network plugin and kubectl add later."""
_FOR_THE_NOTE: Final = 512
_LONGEST_CUSTOM: Final = 16 * 1024
_FIRST_GUESS: Final = 32
_AS_GO_ESCAPES: Final = str.maketrans({"<": r"\u003c", ">": r"\u003e", "&": r"\u0026"})


def history_key(prefix: str) -> str:
    return f"{prefix}result-history"


def render(record: Record, present: Mapping[str, str], prefix: str) -> dict[str, str]:
    """Returns the annotations to add to those that are `present`.

    To stay within the size limit, it drops the oldest history first, and then the worst nodes.
    """
    attempt = _Attempt(record, present, prefix)
    rewritten = {*attempt.entry(0), history_key(prefix), keys.OMITTED}
    kept = keys.size_of({key: value for key, value in present.items() if key not in rewritten})
    room = min(_MOST_BYTES, MOST_ANNOTATION_BYTES - _LEFT_FOR_OTHERS - kept) - _FOR_THE_NOTE
    if attempt.size(0) > room:
        note = {keys.OMITTED: "everything: the record does not fit beside the other annotations"}
        return note if keys.size_of({**present, **note}) <= MOST_ANNOTATION_BYTES else {}

    count, cuts = attempt.nodes_that_fit(room), list(attempt.cuts)
    room -= attempt.size(count)
    earlier, history = _history(present.get(history_key(prefix), "")), [attempt.encoded(count)]
    while earlier and count == attempt.node_count and (room := room - len(earlier[-1]) - 1) >= 0:
        history.insert(0, earlier.pop())
    if count < attempt.node_count:
        cuts.append(f"all but the best {count} of {attempt.node_count} nodes")
    if earlier or "earlier attempts" in present.get(keys.OMITTED, ""):
        cuts.append("earlier attempts")
    note = {keys.OMITTED: "; ".join(cuts)} if cuts or keys.OMITTED in present else {}
    return {**attempt.entry(count), history_key(prefix): f"[{','.join(history)}]", **note}


class _Attempt:
    """An attempt's results. They are written twice: as annotations, and in the history."""

    def __init__(self, record: Record, present: Mapping[str, str], prefix: str) -> None:
        self._results = Results(record)
        self._prefix = prefix
        self._entries: dict[int, dict[str, str]] = {}
        self.node_count = len(self._results.rows)
        self.cuts: list[str] = []
        self._own = {keys.TRANSFORMATIONS: _encode(self._transformations(record))}
        if custom := self._custom(record, present):
            listed = {*custom, *filter(None, present.get(keys.CUSTOM, "").split(","))}
            self._own |= {**custom, keys.CUSTOM: ",".join(sorted(listed))}

    def entry(self, count: int) -> dict[str, str]:
        if count not in self._entries:
            self._entries[count] = self._own | {
                self._prefix + suffix: value if isinstance(value, str) else _encode(value)
                for suffix, value in self._results.by_suffix(count).items()
            }
        return self._entries[count]

    def encoded(self, count: int) -> str:
        return _encode(self.entry(count))

    def size(self, count: int) -> int:
        return keys.size_of(self.entry(count)) + len(self.encoded(count))

    def nodes_that_fit(self, room: int) -> int:
        """Returns how many nodes fit in `room` bytes. It extrapolates, since rendering is slow."""
        empty, best, count = self.size(0), 0, min(_FIRST_GUESS, self.node_count)
        too_many = self.node_count + 1
        while best < count < too_many:
            size = self.size(count)
            best, too_many = (count, too_many) if size <= room else (best, count)
            guess = count * (room - empty) // max(size - empty, 1)
            count = min(guess, too_many - 1)
        return best

    def _transformations(self, record: Record) -> list[dict[str, object]]:
        listed: list[dict[str, object]] = []
        for plugin, hook, changes in record.transformations:
            more = [f"and {len(changes) - 20} more"] if len(changes) > 20 else []
            listed.append({"plugin": plugin, "hook": hook, "changes": [*changes[:20], *more]})
        return listed

    def _custom(self, record: Record, present: Mapping[str, str]) -> dict[str, str]:
        """Returns the plugins' results that fit, and whose keys are valid and unused by the pod."""
        custom, taken = {}, keys.without_results(present)
        for key, value in record.results.items():
            text = str(value).encode(errors="replace").decode()
            is_valid = isinstance(key, str) and is_qualified_name(key)
            if is_valid and key not in taken and len(text) <= _LONGEST_CUSTOM:
                custom[key] = text
        if len(custom) < len(record.results):
            self.cuts.append("results that are too long, or whose key is invalid or taken")
        return custom


def _history(text: str) -> list[str]:
    try:
        entries = json.loads(text)
        return [_encode(each) for each in entries] if isinstance(entries, list) else []
    except (ValueError, RecursionError):
        return []


def _encode(value: object) -> str:
    return json.dumps(value, separators=(",", ":"), sort_keys=True).translate(_AS_GO_ESCAPES)
