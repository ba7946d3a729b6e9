"""Defines an object read from a file, with its origin for error messages."""

import re
from dataclasses import dataclass, field
from typing import Final, NamedTuple

import msgspec

from scheduler.model.error_paths import Steps, split_path, steps_of
from scheduler.model.errors import BerthError
from scheduler.model.files.documents import Document
from scheduler.offline.store import Manifest
from scheduler.offline.text import printable

_WANTS_QUOTES: Final = re.compile(r"Expected `str[^`]*`, got `(int|float|bool)`")


class InputError(BerthError):
    """An error in the input, worded as `file: line: object: field: what is wrong`."""

    def __init__(self, *parts: str) -> None:
        super().__init__(printable(": ".join(filter(None, parts))))


class Origin(msgspec.Struct, frozen=True, gc=False):
    file: str
    document: Document | None = None
    steps: Steps = ()

    def at(self, *steps: str | int) -> "Origin":
        return Origin(self.file, self.document, (*self.steps, *steps))

    def error(self, *parts: str) -> InputError:
        line = f"line {self.document.line_of(self.steps)}" if self.document else ""
        return InputError(self.file, line, *parts)


class Entry(msgspec.Struct, frozen=True, gc=False):
    manifest: Manifest
    """The object as it was read. Only `apiVersion` and `kind` have been checked."""
    origin: Origin
    is_from_snapshot: bool = False

    def having(self, manifest: Manifest) -> "Entry":
        return Entry(manifest, self.origin, self.is_from_snapshot)

    def error_context(self, within: str = "") -> "_ErrorContext":
        """Turns a `ValueError` about the object, or about a part of it, into an `InputError`."""
        return _ErrorContext(self, within)

    def error(self, problem: str, within: str) -> InputError:
        problem, inner = split_path(problem)
        path = within + inner
        if _WANTS_QUOTES.match(problem):
            problem += "; put the value in quotes"
        return self.origin.at(*steps_of(path)).error(self.title, path[1:], problem)

    @property
    def is_stored(self) -> bool:
        """Whether a normalized object comes from a cluster, and not from a manifest."""
        return bool(self.manifest["metadata"].get("uid"))

    @property
    def title(self) -> str:
        metadata = self.manifest.get("metadata")
        name = metadata.get("name") if isinstance(metadata, dict) else None
        kind: str = self.manifest["kind"]
        return f"{kind} {name}"[:300] if isinstance(name, str) else kind


class _ErrorContext(msgspec.Struct, gc=False):
    """A class, since `contextmanager` is slow and each object enters this context several times."""

    entry: Entry
    within: str

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if error and isinstance(error, ValueError | msgspec.ValidationError):
            raise self.entry.error(str(error), self.within) from None


class Saved(NamedTuple):
    """What one snapshot records about its own contents."""

    file: str
    listed: frozenset[tuple[str, str, str]] | None
    """The listed API versions, kinds and field selectors. None if they were not recorded."""
    notes: list[str]


@dataclass
class Inputs:
    entries: list[Entry] = field(default_factory=list)
    taken_at: float | None = None
    """The time of the latest snapshot in the input."""
    scheduler_config: Manifest | None = None
    """The scheduler configuration in an export of kube-scheduler-simulator."""
    notes: list[str] = field(default_factory=list)
    snapshots: list[Saved] = field(default_factory=list)
