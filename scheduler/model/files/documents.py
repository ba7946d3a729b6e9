"""From a file to its YAML or JSON documents, within limits."""

import itertools
import json
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Final

import yaml

from scheduler.model.error_paths import Steps
from scheduler.model.files.text import DocumentError, as_text, read_bytes
from scheduler.model.files.yaml_dialect import NO_BREAK_SPACE, RETYPE_SPACES, StrictLoader, repeated

__all__ = ["MAX_DEPTH", "Document", "DocumentError", "Rules", "load_documents", "without_nulls"]

MAX_DEPTH: Final = 64

_NOT_SPACE: Final = re.compile(r"\S")
_LIKELY_CAUSES: Final = {
    NO_BREAK_SPACE: RETYPE_SPACES,
    "^```": "is a Markdown fence: remove it",
    r"^\s*(//|/\*)": "is a comment that neither JSON nor YAML allows: remove it",
}
_LONGEST_FLOW_YAML: Final = 1 << 20
_CHARACTERS_PER_VALUE: Final = 256  # so that aliases cannot multiply a long text either


@dataclass(frozen=True)
class Rules:
    most_bytes: int
    most_values: float = math.inf
    """The limit on values, counted with aliases expanded."""
    most_aliased_values: float = math.inf
    loader: type[StrictLoader] = StrictLoader
    """The loader decides whether a key may repeat."""


@dataclass(frozen=True)
class Document:
    value: Any
    _text: str
    _number: int = 0
    _start: int = 0

    def line_of(self, steps: Steps) -> int:
        """Returns the line of a value, or of its nearest parent. Slow: it parses the text again."""
        events: Iterator[Any] = yaml.parse(self._text[self._start :], StrictLoader)
        line = 0
        with suppress(yaml.YAMLError):  # not quite all JSON is YAML
            starts = (each for each in events if isinstance(each, yaml.DocumentStartEvent))
            next(itertools.islice(starts, self._number, None))
            event = next(events)
            line = event.start_mark.line
            for step in steps:
                if not (found := _child(events, event, step)):
                    break
                line, event = found
        return self._text.count("\n", 0, self._start) + line + 1


def load_documents(source: Path | IO[bytes], rules: Rules) -> list[Document]:
    """Returns the documents that are not empty. Raises `DocumentError`."""
    text = as_text(read_bytes(source, rules.most_bytes))
    try:
        return [each for each in _parse(text, rules) if each.value is not None]
    except yaml.MarkedYAMLError as error:
        problem = ", ".join(filter(None, (error.context, error.problem)))
        problem += _likely_cause(text, error)
        raise DocumentError(f"not valid YAML or JSON: {problem}", error.problem_mark) from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, text.find(chr(error.character))) + 1
        problem = f"it holds the control character U+{error.character:04X}: save it as UTF-8 text"
        raise DocumentError(f"line {line}: {problem}") from None
    except RecursionError:
        raise DocumentError(f"nested deeper than {MAX_DEPTH} levels") from None


def without_nulls(value: Any, levels: int = MAX_DEPTH) -> Any:
    """Returns a copy without nulls, which the API server treats as absent fields."""
    if not isinstance(value, dict | list):
        return value
    if not levels:
        raise ValueError(f"nested deeper than {MAX_DEPTH} levels")
    if isinstance(value, list):
        return [without_nulls(each, levels - 1) for each in value if each is not None]
    return {
        name: each if type(each) is str else without_nulls(each, levels - 1)
        for name, each in value.items()
        if each is not None
    }


def _likely_cause(text: str, error: yaml.MarkedYAMLError) -> str:
    """Returns a hint at a common mistake, or "". The parser may report it one line too late."""
    for mark in filter(None, (error.problem_mark, error.context_mark)):
        lines = text.split("\n", mark.line + 1)[: mark.line + 1]
        if lines[-1][mark.column : mark.column + 1] == "\t":
            return "; indent with spaces, not tabs"
        for number, line in enumerate(lines[-2:], max(mark.line, 1)):
            for pattern, cause in _LIKELY_CAUSES.items():
                if re.search(pattern, line):
                    return f"; line {number} {cause}"
    return ""


def _parse(text: str, rules: Rules) -> list[Document]:
    if (first := _NOT_SPACE.search(text)) and first[0] in "{[":
        # What is not JSON may be YAML in flow style; if not, the YAML parser says why.
        try:
            return list(_json_values(text, rules))
        except json.JSONDecodeError as error:
            if len(text) > _LONGEST_FLOW_YAML:
                place = f"line {error.lineno}, column {error.colno}"
                raise DocumentError(f"{place}: not valid JSON: {error.msg}") from None
        except ValueError:  # a number of thousands of digits
            pass
    _check_bounds(text, rules)
    values = yaml.load_all(text, rules.loader)
    return [Document(value, text, number) for number, value in enumerate(values)]


def _json_values(text: str, rules: Rules) -> Iterator[Document]:
    """Yields concatenated JSON values, as jq prints them."""
    as_mapping = _unique if rules.loader is StrictLoader else None
    decoder = json.JSONDecoder(object_pairs_hook=as_mapping, parse_constant=str)  # NaN is text
    end = 0
    while start := _NOT_SPACE.search(text, end):
        value, end = decoder.raw_decode(text, start.start())
        yield Document(value, text, _start=start.start())


def _unique(pairs: list[tuple[str, object]]) -> dict[str, object]:
    mapping = {}
    for key, value in pairs:
        if key in mapping:
            raise DocumentError(repeated(key))
        mapping[key] = value
    return mapping


def _check_bounds(text: str, rules: Rules) -> None:
    """Measures the documents with their aliases expanded, before anything is built."""
    values = aliased = 0
    sizes: dict[str | None, int] = {}
    open_collections: list[tuple[str | None, int]] = []
    for event in yaml.parse(text, StrictLoader):
        if isinstance(event, yaml.ScalarEvent):
            sizes[event.anchor] = 1 + len(event.value) // _CHARACTERS_PER_VALUE
            values += sizes[event.anchor]
        elif isinstance(event, yaml.CollectionStartEvent):
            open_collections.append((event.anchor, values))
            values += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = open_collections.pop()
            sizes[anchor] = values - start
        elif isinstance(event, yaml.AliasEvent):
            if any(anchor == event.anchor for anchor, _ in open_collections):
                raise DocumentError("an alias cannot be inside its anchor", event.start_mark)
            values += sizes.get(event.anchor, 1)
            aliased += sizes.get(event.anchor, 1)
        if len(open_collections) > MAX_DEPTH:
            raise DocumentError(f"nested deeper than {MAX_DEPTH} levels", event.start_mark)
        if values > rules.most_values or aliased > rules.most_aliased_values:
            most = min(rules.most_values, rules.most_aliased_values)
            problem = f"more than {most:,} values, once aliases are expanded"
            raise DocumentError(problem, event.start_mark)


def _child(events: Iterator[Any], parent: Any, step: str | int) -> tuple[int, Any] | None:
    """Returns the line and the first event of a collection's member, or None if it is absent."""
    if not isinstance(parent, yaml.CollectionStartEvent):
        return None
    for position, event in enumerate(events):
        if isinstance(event, yaml.CollectionEndEvent):
            break
        name, value = position, event
        if isinstance(parent, yaml.MappingStartEvent):
            name, value = getattr(event, "value", position), next(events)
        if name == step:
            return event.start_mark.line, value
        _skip(events, value)
    return None


def _skip(events: Iterator[Any], first: Any) -> None:
    depth = int(isinstance(first, yaml.CollectionStartEvent))
    while depth:
        event = next(events)
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
