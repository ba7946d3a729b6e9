"""Keeps the device table up to date with ResourceSlices, DeviceClasses and taint rules."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any, ClassVar, Final

from scheduler.plugins.devices.cel import SelectorError, selector
from scheduler.plugins.devices.objects import (
    CLASSES,
    SLICES,
    TAINT_RULES,
    DeviceClass,
    PoolId,
    RuleSpec,
    Slice,
    TaintRule,
)
from scheduler.plugins.devices.pools import Device, read_pool
from scheduler.plugins.devices.table import DeviceTable
from scheduler.sdk import Kind, Taint

_Published = Slice | DeviceClass | TaintRule
_POOLS_PER_STEP: Final = 32


class Catalog:
    """A `Summary` of the published devices. Changed pools are read when `table` is next used."""

    kinds: ClassVar[tuple[Kind[Any], ...]] = (SLICES, CLASSES, *TAINT_RULES)

    def __init__(self) -> None:
        self.classes: dict[str, DeviceClass] = {}
        self.taints_of: Callable[[Device], tuple[Taint, ...]] = _Taints(self.classes, [])
        """Returns a device's taints. Changes replace the function, so it is a cache key too."""
        self._rules = Counter[RuleSpec]()  # a rule may be served in several versions at once
        self._slices = defaultdict[PoolId, dict[str, Slice]](dict)
        self._stale: dict[PoolId, None] = {}
        """The pools that have changed since the table was last brought up to date."""
        self._table = DeviceTable()
        self.version = 0

    def update(self, old: _Published | None, new: _Published | None) -> None:
        self.version += 1
        if isinstance(old, Slice):
            del self._slices[old.pool][old.name]
            self._stale[old.pool] = None
        elif isinstance(old, DeviceClass):
            del self.classes[old.name]
        elif old:
            self._rules -= Counter([old.spec])
        if isinstance(new, Slice):
            self._slices[new.pool][new.name] = new
            self._stale[new.pool] = None
        elif isinstance(new, DeviceClass):
            self.classes[new.name] = new
        elif new:
            self._rules[new.spec] += 1
        if not isinstance(new or old, Slice):
            self.taints_of = _Taints(self.classes, list(self._rules))
            self.__dict__.pop("served", None)

    @property
    def table(self) -> DeviceTable:
        if self._stale:
            self._read(len(self._stale))
        return self._table

    def read_in_steps(self) -> Iterator[None]:
        while self._stale:
            self._read(_POOLS_PER_STEP)
            yield

    def _read(self, most: int) -> None:
        """Reads at most `most` of the stale pools into the table."""
        pools = {}
        for _ in range(min(most, len(self._stale))):
            pool, _ = self._stale.popitem()
            slices = self._slices[pool].values()
            pools[pool] = read_pool(pool, slices) if slices else None
            if not slices:
                del self._slices[pool]
        self._table.put(pools)
        if self._table.is_bloated:
            self._table = self._table.compacted()

    @cached_property
    def served(self) -> dict[str, DeviceClass]:
        """The DeviceClass that serves each extended resource. The newest class wins."""
        by_name = sorted(self.classes.values(), key=lambda each: each.name, reverse=True)
        served = {}
        for each in sorted(by_name, key=lambda each: each.creation_timestamp or ""):
            served[f"deviceclass.resource.kubernetes.io/{each.name}"] = each
            if each.spec.extended_resource_name:
                served[each.spec.extended_resource_name] = each
        return served


class _Taints:
    def __init__(self, classes: dict[str, DeviceClass], rules: list[RuleSpec]) -> None:
        self._classes = classes
        self._by_pool = defaultdict[str, list[RuleSpec]](list)
        for rule in rules:
            if rule.device_selector:  # a rule without a selector matches no device
                self._by_pool[rule.device_selector.pool].append(rule)

    def __call__(self, device: Device) -> tuple[Taint, ...]:
        taints = device.spec.taints
        for pool in (device.id[1], "") if self._by_pool else ():
            rules = self._by_pool.get(pool, ())
            taints += tuple(rule.taint for rule in rules if self._selects(rule, device))
        return taints

    def _selects(self, rule: RuleSpec, device: Device) -> bool:
        wanted, (driver, _, name) = rule.device_selector, device.id
        if not wanted or wanted.driver not in ("", driver) or wanted.device not in ("", name):
            return False
        selectors = wanted.selectors
        if wanted.device_class_name:
            if (device_class := self._classes.get(wanted.device_class_name)) is None:
                return False
            selectors += device_class.spec.selectors
        with suppress(SelectorError):  # as in kube-scheduler, an error means no match
            return all(selector(each.cel.expression).matches(device.facts) for each in selectors)
        return False
