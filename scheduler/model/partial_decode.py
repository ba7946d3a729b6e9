"""Decodes the readable fields of an object that fails to decode as a whole."""

import re
from typing import Any, Final, TypeVar

import msgspec

from scheduler.model.error_paths import split_path, steps_of
from scheduler.model.kind import Json
from scheduler.model.quantity import to_nanos

T = TypeVar("T")

_QUANTITY_MAPS: Final = ("requests", "limits", "overhead", "allocatedResources", "allocatable")
_CLAIM_AMOUNTS: Final = re.compile(r".*ResourceClaimStatuses\[\d+\]\.resources")
_QUANTITY_FIELDS: Final = ("quantity", "perPod", "perContainer")


def decode_partially(data: Json, struct: type[T]) -> tuple[T, str]:
    """Drops the unreadable fields. Returns the rest, and the first field's error."""
    tree = msgspec.json.decode(data, type=dict[str, Any])
    problems: list[str] = []
    for section in ("spec", "status"):
        _drop_bad_quantities(tree.get(section), f"$.{section}", problems)
    while True:
        try:
            return msgspec.convert(tree, struct), problems[0] if problems else ""
        except msgspec.ValidationError as error:
            problems.append(str(error))
            _drop_field(tree, error)


def _drop_bad_quantities(tree: Any, path: str, problems: list[str]) -> None:
    if isinstance(tree, list):
        for position, item in enumerate(tree):
            _drop_bad_quantities(item, f"{path}[{position}]", problems)
    elif isinstance(tree, dict):
        holds_quantities = path.endswith(_QUANTITY_MAPS) or _CLAIM_AMOUNTS.fullmatch(path)
        for name, value in list(tree.items()):
            if not (holds_quantities or _is_claimed_amount(path, name)):
                _drop_bad_quantities(value, f"{path}.{name}", problems)
                continue
            try:
                to_nanos(str(value))
            except ValueError as error:
                problems.append(f"{error} - at `{path}.{name}`")
                del tree[name]


def _is_claimed_amount(path: str, name: str) -> bool:
    return name in _QUANTITY_FIELDS and "ResourceClaimStatuses[" in path


def _drop_field(tree: Any, error: msgspec.ValidationError) -> None:
    steps = steps_of(split_path(str(error))[1])
    if not steps:
        raise error
    for step in steps[:-1]:
        tree = tree[step]
    del tree[steps[-1]]
