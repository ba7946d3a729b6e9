"""Reads and writes snapshots. Later releases must read version 1, so only ever add fields."""

import os
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import IO, Annotated, Any, Final

import msgspec

from scheduler.model.errors import BerthError
from scheduler.model.files.text import replacing
from scheduler.model.formats import format_time
from scheduler.offline.inputs.entry import Entry, Origin
from scheduler.offline.store import Manifest

KIND: Final = "BerthSnapshot"
VERSION: Final = 1


class Listed(msgspec.Struct, rename="camel", omit_defaults=True, frozen=True):
    api_version: str
    kind: str
    field_selector: str = ""


class _Fields(msgspec.Struct, rename="camel"):
    taken_at: Annotated[datetime, msgspec.Meta(tz=True)]
    items: list[Any]
    notes: list[str] = []
    listed: list[Listed] | None = None


@dataclass
class Snapshot:
    taken_at: float
    items: list[Manifest] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """Notes on what the snapshot lacks."""
    listed: list[Listed] | None = None
    """The kinds that were saved in full. The first release did not record them."""

    @classmethod
    def of(cls, document: Manifest, origin: Origin) -> "Snapshot":
        if (version := document.get("version")) != VERSION:
            problem = f"this release reads snapshots of version {VERSION}, not {version!r:.20}"
            raise origin.at("version").error(f"{problem}; upgrade Berth")
        with Entry(document, origin).error_context():
            fields = msgspec.convert(document, _Fields)
        return cls(fields.taken_at.timestamp(), fields.items, fields.notes, fields.listed)

    def write(self, file: IO[bytes]) -> None:
        """Writes one object a line, for grep and diff."""
        header = {"kind": KIND, "version": VERSION, "takenAt": format_time(self.taken_at)}
        header |= {"notes": self.notes} | ({} if self.listed is None else {"listed": self.listed})
        file.write(msgspec.json.encode(header)[:-1] + b',"items":[')
        for position, item in enumerate(self.items):
            file.write((b",\n" if position else b"\n") + msgspec.json.encode(item))
        file.write(b"\n]}\n")

    def save(self, path: Path) -> None:
        """Writes the file atomically, readable only by its owner."""
        try:
            is_stream = path.exists() and not path.is_file()  # a pipe must not be replaced
            with path.open("wb") if is_stream else replacing(Path(os.path.realpath(path))) as file:
                self.write(file)
        except OSError as error:
            raise BerthError(f"{path}: cannot be written: {error.strerror}") from None
