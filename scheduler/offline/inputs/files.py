"""Reads Kubernetes objects from files, folders and standard input."""

import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Final

from msgspec.structs import astuple

from scheduler.model.files.documents import (
    MAX_DEPTH,
    Document,
    DocumentError,
    Rules,
    load_documents,
)
from scheduler.model.files.yaml_dialect import ManifestLoader
from scheduler.offline.inputs import snapshot
from scheduler.offline.inputs.entry import Entry, InputError, Inputs, Origin, Saved
from scheduler.offline.store import Manifest

RULES: Final = Rules(most_bytes=1 << 30, most_aliased_values=1_000_000, loader=ManifestLoader)

_STANDARD_INPUT: Final = Path("-")
_EMPTY: Final = "is empty, or holds only comments"
_SUFFIXES: Final = (".yaml", ".yml", ".json")
_SIMULATOR_LISTS: Final = {
    "namespaces": ("v1", "Namespace"),
    "priorityClasses": ("scheduling.k8s.io/v1", "PriorityClass"),
    "storageClasses": ("storage.k8s.io/v1", "StorageClass"),
    "pvs": ("v1", "PersistentVolume"),
    "pvcs": ("v1", "PersistentVolumeClaim"),
    "nodes": ("v1", "Node"),
    "pods": ("v1", "Pod"),
}
_HELM_PULL_OUTPUT: Final = {"Pulled", "Digest"}  # what `helm template oci://...` prints first


def read_files(paths: Iterable[Path]) -> Inputs:
    """Reads files and folders in the order given. `-` is standard input."""
    inputs = Inputs()
    for path in paths:
        for file in _files_in(path):
            name = "standard input" if file == _STANDARD_INPUT else str(file)
            if not (documents := _documents(file, name)):
                if file == path:  # the command that wrote the file has probably failed
                    raise InputError(name, _EMPTY)
                inputs.notes.append(f"{name} {_EMPTY}.")
            for document in documents:
                _take(inputs, document.value, Origin(name, document))
    return inputs


def _files_in(path: Path) -> Iterator[Path]:
    if path == _STANDARD_INPUT or not os.path.isdir(path):  # noqa: PTH112
        yield path
        return

    def refuse(error: OSError) -> None:
        raise InputError(error.filename, f"cannot be read: {error.strerror}")

    found = []
    for folder, subfolders, names in os.walk(path, onerror=refuse):
        subfolders[:] = [name for name in subfolders if not name.startswith(".")]
        wanted = (name for name in names if name.lower().endswith(_SUFFIXES))
        found += [Path(folder, name) for name in wanted if not name.startswith(".")]
    if not found:
        raise InputError(str(path), "holds no .yaml, .yml or .json file")
    yield from sorted(found)


def _documents(path: Path, name: str) -> list[Document]:
    try:
        return load_documents(sys.stdin.buffer if path == _STANDARD_INPUT else path, RULES)
    except DocumentError as error:
        raise InputError(name, str(error)) from None


def _take(inputs: Inputs, value: Any, origin: Origin) -> None:
    fields = value if isinstance(value, dict) else {}
    if fields.get("kind") == snapshot.KIND:
        taken = snapshot.Snapshot.of(fields, origin)
        inputs.taken_at = max(taken.taken_at, inputs.taken_at or 0)
        inputs.notes += taken.notes
        listed = None if taken.listed is None else frozenset(map(astuple, taken.listed))
        inputs.snapshots.append(Saved(origin.file, listed, taken.notes))
        entries = _entries(taken.items, origin.at("items"), {})
        inputs.entries += (Entry(e.manifest, e.origin, is_from_snapshot=True) for e in entries)
    elif "kind" not in fields and fields.keys() >= {"nodes", "pods"}:
        inputs.scheduler_config = fields.get("schedulerConfig") or inputs.scheduler_config
        for key, (api_version, kind) in _SIMULATOR_LISTS.items():
            implied = {"apiVersion": api_version, "kind": kind}
            inputs.entries += _entries(fields.get(key), origin.at(key), implied)
    elif fields.keys() != _HELM_PULL_OUTPUT:
        inputs.entries += _entries(value, origin, {})


def _entries(value: Any, origin: Origin, implied: Manifest) -> Iterator[Entry]:
    """`implied` is the type of an object that does not state its own."""
    if len(origin.steps) > MAX_DEPTH:
        raise origin.error(f"nested deeper than {MAX_DEPTH} levels")
    if isinstance(value, list):
        for position, item in enumerate(value):
            yield from _entries(item, origin.at(position), implied)
    elif isinstance(value, dict):
        manifest = value
        if implied:
            manifest = value | {name: each for name, each in implied.items() if not value.get(name)}
        for name in ("kind", "apiVersion"):
            if not (isinstance(manifest.get(name), str) and manifest[name]):
                raise origin.error(f"not a Kubernetes object: it has no `{name}`")
        api_version, kind = manifest["apiVersion"], manifest["kind"]
        # kubectl goes by `items` alone, so it also takes `kind: list`.
        if "items" in manifest and (kind.endswith("List") or api_version == "v1"):
            of_items = {"apiVersion": api_version, "kind": kind.rpartition("List")[0]}
            of_items = of_items if of_items["kind"] else {}
            yield from _entries(manifest["items"], origin.at("items"), of_items)
        else:
            yield Entry(manifest, origin)
    elif value is not None:
        raise origin.error(
            f"expected a Kubernetes object, not {value!r:.40}; with kubectl, use -o yaml or -o json"
        )
