"""Reads a file up to a limit of size, decodes it to text, and replaces one atomically."""

import io
import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, Final

from scheduler.model.errors import BerthError

_CHUNK_BYTES: Final = 1 << 16


class DocumentError(BerthError):
    """Reads `line 3, column 5: what is wrong`. The caller knows the file."""

    def __init__(self, problem: str, mark: Any = None) -> None:
        place = f"line {mark.line + 1}, column {mark.column + 1}: " if mark else ""
        super().__init__(place + problem)


def read_bytes(source: Path | IO[bytes], most_bytes: int) -> bytes:
    too_large = f"is larger than the limit of {most_bytes >> 20} MiB"
    data = io.BytesIO()
    try:
        if isinstance(source, Path):
            if source.is_symlink() and not source.exists():
                raise DocumentError(f"is a link to {source.readlink()}, which does not exist")
            if source.stat().st_size > most_bytes:
                raise DocumentError(too_large)
            with source.open("rb") as file:
                return read_bytes(file, most_bytes)  # a pipe has no size
        while chunk := source.read(_CHUNK_BYTES):  # `read(n)` allocates n bytes, whatever it finds
            data.write(chunk)
            if data.tell() > most_bytes:
                raise DocumentError(too_large)
    except OSError as error:
        raise DocumentError(f"cannot be read: {error.strerror}") from None
    except ValueError:
        raise DocumentError("cannot be read: its name holds a NUL or is not Unicode") from None
    return data.getvalue()


def as_text(data: bytes, errors: str = "strict") -> str:
    """Decodes UTF-8, UTF-16 or UTF-32. `errors` is as for `bytes.decode`."""
    try:
        text = data.decode(json.detect_encoding(data), errors)
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        fix = "save the file as UTF-8, or unpack it if it is compressed"
        raise DocumentError(f"line {line}: not valid Unicode: {fix}") from None
    return text.replace("\n\ufeff", "\n")  # `cat` leaves byte order marks in the middle


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """Yields a file that only its owner can read. Once it is whole, it replaces `path`."""
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".berth-") as folder:
        draft = Path(folder, path.name)
        draft.touch(0o600)
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
