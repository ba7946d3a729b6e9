"""Applies field selectors to manifests, as the API server does for a watch."""

import re
from functools import cache
from typing import Any, Final, NamedTuple

from scheduler.model.errors import BerthError

_BETWEEN_COMMAS: Final = re.compile(r"(?:\\.?|[^\\,])+", re.DOTALL)
_TERM: Final = re.compile(r"([^!=]+)(!=|==?)((?:\\[\\,=]|[^\\,=])*)")
_WHEN_ABSENT: Final = {
    "status.phase": "Pending",
    "spec.unschedulable": "false",
    "spec.hostNetwork": "false",
}


class _Term(NamedTuple):
    steps: list[str]
    when_absent: str
    wanted: str
    is_negated: bool


def selects(field_selector: str, manifest: dict[str, Any]) -> bool:
    for steps, when_absent, wanted, is_negated in _terms(field_selector):
        value: Any = manifest
        for step in steps:
            value = value.get(step) if isinstance(value, dict) else None
        if isinstance(value, int):  # or a boolean
            value = str(value).lower()
        if ((value or when_absent) == wanted) == is_negated:
            return False
    return True


def names_an_object(field_selector: str) -> bool:
    terms = _terms(field_selector)
    return any(term.steps == ["metadata", "name"] and not term.is_negated for term in terms)


@cache
def _terms(field_selector: str) -> list[_Term]:
    terms = []
    for text in _BETWEEN_COMMAS.findall(field_selector):
        if not (match := _TERM.fullmatch(text)):
            raise BerthError(
                f"the field_selector {field_selector!r:.200} is not like `a.b=x,c!=y`; "
                "in a value, put a backslash before `,`, `=` and a backslash"
            )
        path, operator, value = match.groups()
        wanted = re.sub(r"\\(.)", r"\1", value)
        terms.append(_Term(path.split("."), _WHEN_ABSENT.get(path, ""), wanted, operator == "!="))
    return terms
