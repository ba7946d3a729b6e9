"""Implements the CEL variable `device`, and records which fields a selector reads."""

from collections.abc import Callable, Collection, Iterable
from typing import Final

from scheduler.plugins.devices.cel.errors import AbortError, EvaluationError
from scheduler.plugins.devices.cel.facts import Attribute, Facts, Version
from scheduler.plugins.devices.cel.functions import quantities, versions
from scheduler.plugins.devices.cel.values import ABSENT, Map, Value

_MOST_NAMES: Final = 256
_LONGEST_NAME: Final = 256
_DIGITS_OF_UINT64: Final = 20


class Reads:
    """The attributes and capacities that a selector has read so far, on any device.

    Devices that are equal in these fields get the same verdict, so they share a cache entry.
    """

    def __init__(self) -> None:
        self._names: set[str] = set()
        self._reads_everything = False
        self.lists_names = False

    def note(self, domain: str, name: str) -> None:
        # A selector can compute names, so their number and length need a bound.
        is_too_long = len(domain) + len(name) > _LONGEST_NAME
        self._reads_everything |= is_too_long or len(self._names) > _MOST_NAMES
        if not self._reads_everything:
            self._names.update((name, f"{domain}/{name}"))

    def of(self, facts: Facts) -> object:
        """Returns the device's cache key. Older keys stay valid when more names are read."""
        if self._reads_everything:
            return facts
        names, attributes, capacity = self._names, facts.attributes, facts.capacity
        read = tuple([entry for entry in attributes if entry[0] in names or _is_long(entry[1])])
        return (
            facts.driver,
            facts.allow_multiple_allocations,
            read,
            *[type(value) for _, value in read],  # in Python, True == 1
            *[entry for entry in capacity if entry[0] in names],
            self.lists_names and (_names_in(attributes), _names_in(capacity)),
        )


def _names_in(entries: Iterable[tuple[str, Attribute]]) -> tuple[str, ...]:
    return tuple(name for name, _ in entries)


def _is_long(value: Attribute) -> bool:
    """Whether the value is a version whose numbers may overflow, which the API server allows."""
    return isinstance(value, Version) and len(value.text) > _DIGITS_OF_UINT64


def device(facts: Facts, reads: Reads) -> Map:
    """Builds the variable. As upstream, an invalid version fails even selectors that ignore it."""
    for name, value in (entry for entry in facts.attributes if _is_long(entry[1])):
        try:
            _attribute(value)
        except EvaluationError as error:
            raise AbortError(f"attribute {name}: parse semantic version: {error}") from None
    fields = {
        "driver": facts.driver,
        "allowMultipleAllocations": facts.allow_multiple_allocations,
        "attributes": _Domains(facts.driver, facts.attributes, _attribute, reads),
        "capacity": _Domains(facts.driver, facts.capacity, quantities.parse, reads),
    }
    return Map(fields.items())


def _attribute(value: Attribute) -> Value:
    return versions.parse(value.text) if isinstance(value, Version) else value


class _Watched(Map):
    """A map whose keys come from the device, so that listing them counts as a read."""

    def __init__(self, contents: dict[str, Value], reads: Reads) -> None:
        self._contents = contents
        self._reads = reads

    def keys(self) -> Collection[Value]:
        self._reads.lists_names = True
        return self._contents

    def size(self) -> int:
        return len(self.keys())


class _Domains(_Watched):
    """Attributes or capacities by domain. An unknown domain fails `in`, but reads as empty."""

    HAS_ZERO = False

    def __init__(
        self,
        driver: str,
        entries: Iterable[tuple[str, Attribute]],
        convert: Callable[[Value], Value],
        reads: Reads,
    ) -> None:
        super().__init__({}, reads)
        self._convert = convert
        self._found: dict[str, Map] = {}
        for qualified, value in entries:
            domain, _, name = qualified.rpartition("/")
            self._contents.setdefault(domain or driver, {})[name] = value

    def has(self, key: Value) -> bool:
        return isinstance(key, str) and key in self.keys()

    def find(self, key: Value) -> Value:
        if not isinstance(key, str):
            return Map()
        if key not in self._found:
            self._found[key] = _Domain(key, self._contents.get(key, {}), self._convert, self._reads)
        return self._found[key]


class _Domain(_Watched):
    def __init__(
        self,
        domain: str,
        contents: dict[str, Attribute],
        convert: Callable[[Value], Value],
        reads: Reads,
    ) -> None:
        super().__init__(contents, reads)
        self._domain = domain
        self._convert = convert
        self._found: dict[str, Value] = {}

    def find(self, key: Value) -> Value:
        if not isinstance(key, str):
            return ABSENT
        self._reads.note(self._domain, key)
        if key in self._contents and key not in self._found:
            self._found[key] = self._convert(self._contents[key])
        return self._found.get(key, ABSENT)
