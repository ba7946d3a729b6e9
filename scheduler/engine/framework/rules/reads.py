"""Records which parts of its inputs a rule reads, and builds cache keys from those parts."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Set
from functools import cache
from typing import Any, ClassVar, SupportsIndex

from scheduler.sdk import Cycle, Kind, Node, Plugin, Pod, View
from scheduler.sdk.attachments import Part
from scheduler.sdk.cycle import PREFETCHED
from scheduler.sdk.inputs import PREFETCHED_PART, is_mapping


def is_within(part: Part, parts: Set[Part]) -> bool:
    return part in parts or part[:2] in parts or part[:1] in parts


def as_declared(part: Part) -> str:
    """Returns the part as `@depends_on` takes it."""
    if isinstance(part[0], Kind):
        return f"the Kind of {part[0].plural}"
    if part[0] == PREFETCHED_PART:
        return f'"{PREFETCHED_PART}"'
    return '"' + ".".join(part[:2]) + "".join(f"[{key}]" for key in part[2:]) + '"'


def value_of(part: Part, subject: Pod | Node) -> Hashable:
    """Reads a part of a pod or a node."""
    if len(part) == 1:
        return subject
    value = getattr(subject, part[1])
    if len(part) == 3:
        value = value.get(part[2])
    return tuple(value) if isinstance(value, list) else value


def reader_of(part: Part) -> Callable[[Cycle], Hashable]:
    """Returns a function that reads a part which is the same for all nodes of a cycle."""
    if isinstance(part[0], Kind):
        changes = _changes_to(part[0])
        return lambda cycle: cycle.view.summary(changes).count
    if part[0] == PREFETCHED_PART:
        return lambda cycle: (found := (cycle.get(PREFETCHED) or {}).get(part[1])) and found.version
    return lambda cycle: value_of(part, cycle.pod)


class _Changes:
    kinds: ClassVar[tuple[Kind[Any], ...]] = ()
    count = 0

    def update(self, old: Any, new: Any) -> None:
        self.count += 1


@cache
def _changes_to(kind: Kind[Any]) -> type[_Changes]:
    return type("Changes", (_Changes,), {"kinds": (kind,)})


class _Recorder:
    """A proxy, which adds each part of the real object that is read to `reads`."""

    __slots__ = ("_part", "_reads", "_real")

    def __init__(self, real: Any, part: Part, reads: set[Part]) -> None:
        self._real = real
        self._part = part
        self._reads = reads

    def _read(self, *further: Hashable) -> Any:
        self._reads.add((*self._part, *further))
        return self._real

    def __repr__(self) -> str:
        return repr(self._read())

    def __str__(self) -> str:
        return str(self._read())

    def __eq__(self, other: object) -> bool:
        return bool(self._read() == other)

    def __hash__(self) -> int:
        return hash(self._read())

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        """Copying or pickling the proxy gives the real object."""
        return self._read().__reduce_ex__(protocol)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """Keeps `isinstance` and `match` working."""
        return type(self._real)


class _RecordedMapping(_Recorder, Mapping[str, Any]):
    __slots__ = ()

    def __getitem__(self, key: str) -> Any:
        return self._read(key)[key]

    def get(self, key: str, default: Any = None) -> Any:
        return self._read(key).get(key, default)

    def __iter__(self) -> Iterator[str]:
        yield from self._read()

    def __reversed__(self) -> Iterator[str]:
        yield from reversed([*self._read()])

    def __len__(self) -> int:
        return len(self._read())

    def __getattr__(self, name: str) -> Any:
        return getattr(self._read(), name)

    def __or__(self, other: Mapping[str, Any]) -> dict[str, Any]:
        return {**self._read(), **other}

    def __ror__(self, other: Mapping[str, Any]) -> dict[str, Any]:
        return {**other, **self._read()}


class RecordedObject(_Recorder):
    """A proxy of a pod or a node. Calling a method counts as reading the whole object."""

    __slots__ = ()

    def __getattr__(self, name: str) -> Any:
        value, part = getattr(self._real, name), (*self._part, name)
        if is_mapping(part):
            return _RecordedMapping(value, part, self._reads)
        self._reads.add(self._part if callable(value) else part)
        return value


class _RecordedView(_Recorder):
    __slots__ = ()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._read(name), name)

    def get(self, kind: Kind[Any], *args: Any, **keywords: Any) -> Any:
        return self._of(kind).get(kind, *args, **keywords)

    def find(self, kind: Kind[Any], *args: Any, **keywords: Any) -> Any:
        return self._of(kind).find(kind, *args, **keywords)

    def _of(self, kind: Kind[Any]) -> View:
        self._reads.add((kind,))
        view: View = self._real
        return view


class RecordedCycle(_Recorder):
    __slots__ = ("pod", "view")

    def __init__(self, cycle: Cycle, reads: set[Part]) -> None:
        super().__init__(cycle, ("cycle",), reads)
        self.pod = RecordedObject(cycle.pod, ("pod",), reads)
        self.view = _RecordedView(cycle.view, ("cycle.view",), reads)

    def prefetched(self, plugin: Plugin) -> Any:
        self._reads.add((PREFETCHED_PART, plugin.name))
        return self._real.prefetched(plugin)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._read(name), name)

    def __getitem__(self, slot: object) -> Any:
        return self._read("get")[slot]

    def __setitem__(self, slot: object, value: object) -> None:
        self._read("get")[slot] = value
