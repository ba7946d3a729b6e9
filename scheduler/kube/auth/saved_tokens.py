"""Writes renewed OIDC tokens back to the kubeconfig that they came from, as kubectl does."""

import errno
import io
import json
import os
import shutil
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, Final

import yaml

from scheduler.kube.auth.credential_files import RULES
from scheduler.model.errors import BerthError
from scheduler.model.files.documents import load_documents
from scheduler.model.files.text import DocumentError, as_text, replacing

LOCK_TIMEOUT: Final = 2.0
"""kubectl holds its lock for milliseconds, so a lock that lasts this long was left by a crash."""
_NOT_REPLACEABLE: Final = (errno.EACCES, errno.EPERM, errno.EROFS, errno.EBUSY)
"""Errors from renaming over a bind-mounted file, or over a file in another user's folder."""


def save_tokens(path: Path, user: str, spent: str, tokens: Mapping[str, str]) -> None:
    """Stores `tokens` for the user, unless a new login has replaced the `spent` refresh token."""
    if not path.is_file():
        raise BerthError("it is not a regular file")
    with _locked(path):
        text = as_text(path.read_bytes())
        document = _parse(text)
        try:
            index = max(i for i, each in enumerate(document["users"]) if each["name"] == user)
            config = document["users"][index]["user"]["auth-provider"]["config"]
            if config["refresh-token"] != spent:
                return
        except (LookupError, TypeError, ValueError):  # the user was removed meanwhile
            return
        config.update(tokens)
        _replace(path.resolve(), _edited(text, index, tokens, document))


def _edited(text: str, user_index: int, tokens: Mapping[str, str], wanted: object) -> str:
    """Returns text that parses as `wanted`. If possible, only the tokens are changed."""
    with suppress(LookupError, DocumentError, yaml.YAMLError):
        for key, token in tokens.items():
            text = _with_token(text, user_index, key, token)
        if _parse(text) == wanted:
            return text
    # Anchors and merges can defeat an edit in place. JSON keeps every value, but no comment.
    return json.dumps(wanted, indent=2)


def _parse(text: str) -> Any:
    documents = load_documents(io.BytesIO(text.encode()), RULES)
    return documents[0].value if documents else {}


def _with_token(text: str, user_index: int, key: str, token: str) -> str:
    """Returns the text with one value set, and its comments and layout as they were."""
    node = next(yaml.compose_all(text, RULES.loader))
    node = _entries(node)["users"][1].value[user_index]
    for step in ("user", "auth-provider", "config"):
        node = _entries(node)[step][1]
    entries = _entries(node)
    if key in entries:
        value = entries[key][1]
        start = value.start_mark.index
        end = start + len(text[start : value.end_mark.index].rstrip())
        return text[:start] + json.dumps(token) + text[end:]
    mark = entries["refresh-token"][0].start_mark
    separator = ", " if node.flow_style else "\n" + " " * mark.column
    return f'{text[: mark.index]}"{key}": {json.dumps(token)}{separator}{text[mark.index :]}'


def _entries(mapping: Any) -> dict[str, tuple[Any, Any]]:
    return {key.value: (key, value) for key, value in mapping.value}


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    """Takes kubectl's lock file, so that Berth and kubectl do not overwrite each other."""
    lock, give_up_at = Path(f"{path}.lock"), time.monotonic() + LOCK_TIMEOUT
    while lock.exists() and time.monotonic() < give_up_at:
        time.sleep(0.02)
    with ExitStack() as held:
        with suppress(OSError):  # saving the login matters more than the lock
            lock.touch(exist_ok=False)
            held.callback(lock.unlink, missing_ok=True)
        yield


def _replace(path: Path, text: str) -> None:
    """Replaces the file atomically, keeping its mode and owner."""
    try:
        with replacing(path) as file:
            file.write(text.encode())
            os.chown(file.name, path.stat().st_uid, path.stat().st_gid)
            shutil.copymode(path, file.name)
    except OSError as error:
        if error.errno not in _NOT_REPLACEABLE:
            raise
        path.write_bytes(text.encode())
