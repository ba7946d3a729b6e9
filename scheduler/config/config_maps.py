"""Finds the configurations in saved ConfigMaps, which may be in a list or among other objects."""

import io
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Final

from scheduler.config.documents import Source, read_documents, source_of
from scheduler.config.errors import ConfigError, inside, show
from scheduler.config.schema import KubeSchedulerConfiguration

_KUBE: Final = KubeSchedulerConfiguration.__name__
_MARKS: Final = (_KUBE, KubeSchedulerConfiguration.API_VERSION.partition("/")[0])


def in_config_maps(documents: Sequence[object]) -> dict[str, Source]:
    """Returns the configurations by ConfigMap and key, or nothing for another type of file."""
    objects = list(_objects(documents))
    config_maps = [each for each in objects if each.get("kind") == "ConfigMap"]
    if not config_maps or any(each.get("kind") == _KUBE for each in objects):
        return {}
    found: dict[str, Source] = {}
    for config_map in config_maps:
        for label, source in _sources(config_map):
            if found.setdefault(label, source) is not source:
                raise ConfigError(label, "is in the file twice: remove one")
    if not found:
        raise ConfigError("", f"no ConfigMap in it has a {_KUBE} as the text of a key under `data`")
    return found


def _objects(documents: Sequence[object]) -> Iterator[Mapping[Any, Any]]:
    for document in documents:
        match document:
            case {"kind": "List", "items": [*items]}:
                yield from (each for each in items if isinstance(each, Mapping))
            case {"kind": "ConfigMapList", "items": [*items]}:  # whose items name no kind
                yield from ({**e, "kind": "ConfigMap"} for e in items if isinstance(e, Mapping))
            case {**fields}:
                yield fields


def _sources(config_map: Mapping[str, Any]) -> Iterator[tuple[str, Source]]:
    metadata, data = (_mapping(config_map.get(field)) for field in ("metadata", "data"))
    name = "/".join(str(metadata[key]) for key in ("namespace", "name") if metadata.get(key))
    texts = {str(key): text for key, text in data.items() if isinstance(text, str)}
    files = {key: text for key, text in texts.items() if key.endswith(".py")}
    for key, text in texts.items():
        if key not in files and any(mark in text for mark in _MARKS):
            label = f"ConfigMap {show(name)}, key {show(key)}"
            with inside(label):
                source = source_of(read_documents(io.BytesIO(text.encode(errors="surrogatepass"))))
            yield label, source._replace(files=files)


def _mapping(value: object) -> Mapping[Any, object]:
    return value if isinstance(value, Mapping) else {}
