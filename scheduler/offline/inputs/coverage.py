"""Reports the kinds that a configuration watches, but that the given snapshots did not save."""

from collections.abc import Iterator, Sequence
from typing import Any

from scheduler.model.kind import Kind
from scheduler.offline.inputs.entry import Inputs
from scheduler.offline.omissions import Omission


def gaps_in_snapshots(inputs: Inputs, watched: Sequence[Kind[Any]]) -> Iterator[Omission]:
    if not inputs.snapshots:
        return
    held, given = set[tuple[str, str]](), set[tuple[str, str]]()
    for entry in inputs.entries:
        kind = entry.manifest["apiVersion"], entry.manifest["kind"]
        (held if entry.is_from_snapshot else given).add(kind)
    for file, listed, notes in inputs.snapshots:
        yield from (Omission("data", file, note) for note in notes)
        if listed is None:
            absent = {each.plural for each in watched if (each.api_version, each.name) not in held}
            yield from _unknown(file, sorted(absent))
            continue
        for each in watched:
            key = each.api_version, each.name
            if listed.isdisjoint([(*key, ""), (*key, each.field_selector)]):
                yield _unsaved(file, each, is_given=key in given)


def _unknown(file: str, plurals: Sequence[str]) -> Iterator[Omission]:
    if plurals:
        reason = (
            f"{file} does not record what was listed, and holds no {', '.join(plurals)}. "
            "If the cluster has some, take a new snapshot."
        )
        yield Omission("data", file, reason)


def _unsaved(file: str, kind: Kind[Any], *, is_given: bool) -> Omission:
    subject = f"{kind.name} ({kind.api_version})"
    which = f" with {kind.field_selector}" if kind.field_selector else ""
    reason = f"The configuration watches {subject}{which}, which was not saved in {file}"
    if is_given:
        return Omission("data", subject, f"{reason}; only those in the other files count.")
    advice = f"take the snapshot with this configuration and the right to list {kind.plural}"
    return Omission("kind", subject, f"{reason}; {advice}.")
