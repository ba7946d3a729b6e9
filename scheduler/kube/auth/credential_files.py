"""Reads credential files. Credentials rotate, so each file is read repeatedly."""

import io
from pathlib import Path
from typing import Final, TypeVar

import msgspec

from scheduler.model.errors import BerthError
from scheduler.model.files.documents import Rules, load_documents, without_nulls
from scheduler.model.files.text import DocumentError, as_text, read_bytes
from scheduler.model.files.yaml_dialect import LenientLoader

T = TypeVar("T")

RULES: Final = Rules(most_bytes=16 << 20, most_aliased_values=100_000, loader=LenientLoader)

# A pipe, as from `<(decrypt config)`, can be read only once, so its content is cached.
_from_pipes: Final[dict[Path, bytes]] = {}


def read_again(path: Path) -> bytes:
    if not _is_pipe(path):
        return read_bytes(path, RULES.most_bytes)
    if path not in _from_pipes:
        _from_pipes[path] = read_bytes(path, RULES.most_bytes)
    return _from_pipes[path]


def _is_pipe(path: Path) -> bool:
    try:
        return path.is_fifo()
    except OSError:  # the read that follows reports the error
        return False


def read_text(field: str, path: Path, errors: str = "strict") -> str:
    """Refuses an empty file, which may be half written and must not mean "no credentials"."""
    try:
        text = as_text(read_again(path), errors).strip()
    except DocumentError as error:
        raise BerthError(f"{field} {path}: {error}") from None
    if not text:
        raise BerthError(f"{field} {path} is empty")
    return text


def read_token(field: str, path: Path) -> str:
    token = read_text(field, path)
    if not token.isprintable():
        raise BerthError(f"{field} {path} must hold one token, on one line, in UTF-8")
    return token


def read_pem(field: str, path: Path) -> bytes:
    return read_text(field, path, "replace").encode() + b"\n"  # comments may be in any encoding


def decode_document(content: bytes, shape: type[T]) -> T:
    """Decodes the first document, as client-go does. Errors never quote a possible secret."""
    documents = load_documents(io.BytesIO(content), RULES)
    try:
        return msgspec.convert(without_nulls(documents[0].value if documents else {}), shape)
    except UnicodeEncodeError:
        raise DocumentError("holds an unpaired surrogate, which is not valid Unicode") from None
    except ValueError as error:
        raise DocumentError(str(error)) from None
