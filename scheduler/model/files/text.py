"""From a file to its text, in whichever Unicode encoding it was saved."""

import codecs
from pathlib import Path
from typing import IO, Any, Final

from scheduler.model.errors import BerthError

_MARKS: Final = {
    codecs.BOM_UTF32_LE: "utf-32",  # first, since it begins like UTF-16's
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_ARCHIVES: Final = {
    b"\x1f\x8b": "gzip",
    b"\x28\xb5\x2f\xfd": "zstd",
    b"\xfd7zXZ": "xz",
    b"PK\x03\x04": "zip",
}


class DocumentError(BerthError):
    """Reads `line 3, column 5: what is wrong`. The caller knows the file."""

    def __init__(self, problem: str, mark: Any = None) -> None:
        place = f"line {mark.line + 1}, column {mark.column + 1}: " if mark else ""
        super().__init__(place + problem)


def read_bytes(source: Path | IO[bytes], most_bytes: int) -> bytes:
    too_large = f"is larger than the limit of {most_bytes >> 20} MiB"
    try:
        if not isinstance(source, Path):
            data = source.read(most_bytes + 1)
        elif source.is_symlink() and not source.exists():
            raise DocumentError(f"is a link to {source.readlink()}, which does not exist")
        elif source.stat().st_size > most_bytes:
            raise DocumentError(too_large)
        else:
            with source.open("rb") as file:
                data = file.read(most_bytes + 1)  # a pipe has no size
    except OSError as error:
        raise DocumentError(f"cannot be read: {error.strerror}") from None
    except ValueError:
        raise DocumentError("cannot be read: its name holds a NUL or is not Unicode") from None
    if len(data) > most_bytes:
        raise DocumentError(too_large)
    return data


def as_text(data: bytes, errors: str = "strict") -> str:
    """UTF-8, unless a byte order mark says otherwise. `errors` is as for `bytes.decode`."""
    for start, archive in _ARCHIVES.items():
        if data.startswith(start):
            raise DocumentError(f"is compressed with {archive}: unpack it first")
    encoding = next((name for mark, name in _MARKS.items() if data.startswith(mark)), "utf-8-sig")
    try:
        text = data.decode(encoding, errors)
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise DocumentError(f"line {line}: not valid Unicode: save the file as UTF-8") from None
    return text.replace("\n\ufeff", "\n")  # `cat` leaves marks in the middle
