"""Reads a file's KubeSchedulerConfiguration and its optional BerthConfiguration."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, Any, Final, NamedTuple, TypeVar

from scheduler.config import strict
from scheduler.config.errors import ConfigError, show
from scheduler.config.schema import BerthConfiguration, KubeSchedulerConfiguration
from scheduler.model.files.documents import DocumentError, Rules, load_documents

Document = TypeVar("Document", KubeSchedulerConfiguration, BerthConfiguration)

_RULES: Final = Rules(most_bytes=1 << 20, most_values=100_000)  # 1 MiB is a ConfigMap's limit
_KUBE: Final = KubeSchedulerConfiguration.__name__
_BERTH: Final = BerthConfiguration.__name__


class Source(NamedTuple):
    """A configuration as it was written, before its plugins are loaded."""

    config: KubeSchedulerConfiguration
    own: BerthConfiguration
    files: Mapping[str, str] | None = None
    """The embedded plugin files, by name. With None, plugins are read from the file's folder."""
    notes: Sequence[str] = ()


def read_documents(source: Path | IO[bytes]) -> list[object]:
    """Returns the documents that are not empty. Raises `ConfigError`."""
    try:
        return [each.value for each in load_documents(source, _RULES)]
    except DocumentError as error:
        is_star = "scanning an alias" in str(error)
        hint = '; to mean every plugin, write "*" in quotes' if is_star else ""
        raise ConfigError("", f"{error}{hint}") from None


def source_of(documents: Sequence[object]) -> Source:
    by_kind = _by_kind(documents)
    return Source(
        decode(by_kind[_KUBE], KubeSchedulerConfiguration),
        decode(by_kind.get(_BERTH, {}), BerthConfiguration),
    )


def _by_kind(documents: Sequence[object]) -> dict[str, Mapping[str, Any]]:
    by_kind: dict[str, Mapping[str, Any]] = {}
    for number, document in enumerate(documents, 1):
        where = f"document {number}" if len(documents) > 1 else ""
        if not isinstance(document, Mapping):
            raise ConfigError(where, f"must be a {_KUBE}, not {show(document)}")
        kind = document.get("kind")
        if kind not in (_KUBE, _BERTH):
            raise ConfigError(where, f"kind: must be {_KUBE} or {_BERTH}, {_instead(kind)}")
        if kind in by_kind:
            raise ConfigError(where, f"a file can hold only one {kind}")
        by_kind[kind] = {"apiVersion": None, **document}
    if _KUBE not in by_kind:
        version = KubeSchedulerConfiguration.API_VERSION
        raise ConfigError("", f"needs a document with `apiVersion: {version}` and `kind: {_KUBE}`")
    return by_kind


def decode(document: Mapping[str, Any], target: type[Document]) -> Document:
    fields = dict(document)
    for key, expected in {"apiVersion": target.API_VERSION, "kind": target.__name__}.items():
        if (found := fields.pop(key, expected)) != expected:
            raise ConfigError(key, f"must be {expected}, {_instead(found)}")
    return strict.decode(fields, target, "")


def _instead(found: object) -> str:
    return "but is missing" if found is None else f"not {show(found)}"
