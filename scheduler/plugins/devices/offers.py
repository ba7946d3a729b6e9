"""Computes which devices could serve one request, as arrays over the device table."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from typing import Final, NamedTuple

import numpy as np

from scheduler.plugins.devices.allocator import Candidate
from scheduler.plugins.devices.capacity import Capacity, Share, amount, share_of
from scheduler.plugins.devices.cel import SelectorError, selector
from scheduler.plugins.devices.demand import Ask
from scheduler.plugins.devices.inventory import Usage
from scheduler.plugins.devices.ledger import Used
from scheduler.plugins.devices.pools import Device
from scheduler.plugins.devices.table import Column, DeviceTable
from scheduler.sdk import MAX_AMOUNT, DeviceSelector, Mask, Quantity, Taint

Capacities = tuple[tuple[str, Capacity], ...]
_ROWS_PER_STEP: Final = 64


class Selection(NamedTuple):
    """The result of evaluating a list of selectors on a device."""

    passed: int
    """How many selectors accepted the device before the first that did not."""
    is_accepted: bool = False
    is_faulty: bool = False
    """Whether that selector failed with an error."""


def capacities_of(table: DeviceTable) -> Column[Capacities]:
    return table.column(capacities_of, lambda device: tuple(device.spec.capacity.items()))


def sharable_in(table: DeviceTable) -> Mask:
    column = table.column(sharable_in, lambda device: device.spec.allow_multiple_allocations)
    return column.where(bool)


def verdicts_of(table: DeviceTable, selectors: tuple[DeviceSelector, ...]) -> Column[Selection]:
    return table.column(selectors, partial(_select, selectors))


class Offers:
    """The devices that could serve one ask. An instance is valid until the table changes."""

    def __init__(
        self, ask: Ask, table: DeviceTable, taints_of: Callable[[Device], tuple[Taint, ...]]
    ) -> None:
        self.ask = ask
        self._table = table
        self._selectors = ask.device_class.spec.selectors + ask.request.selectors
        self.verdicts = verdicts_of(table, self._selectors)
        self._taints = table.column(taints_of, taints_of)
        self._capacities = capacities_of(table)

    def fill_columns(self) -> Iterator[None]:
        """Evaluates the request on new devices, with at most one selector in each step."""
        for column in self._taints, self._capacities:
            while column.lacking:
                column.fill(_ROWS_PER_STEP)
                yield
        while self.verdicts.lacking:
            device = self.verdicts.next_device
            for each in self._selectors[:-1]:  # `fill` then finds their verdicts cached
                if not _select([each], device).is_accepted:
                    break
                yield
            self.verdicts.fill(1)
            yield

    @cached_property
    def selected(self) -> Mask:
        return self.verdicts.where(lambda verdict: verdict.is_accepted)

    @cached_property
    def faulty(self) -> Mask:
        """The devices on which a selector cannot be evaluated."""
        return self.verdicts.where(lambda verdict: verdict.is_faulty)

    @cached_property
    def tolerated(self) -> Mask:
        tolerations = self.ask.request.tolerations
        return self._taints.where(
            lambda taints: all(each.is_tolerated(tolerations) for each in taints if each.is_hard)
        )

    @cached_property
    def suitable(self) -> Mask:
        """The devices that could serve the request if nothing were in use."""
        return self.selected & self.tolerated & self._capacities.where(self._is_large_enough)

    def available(self, usage: Usage) -> Mask:
        """Returns the devices that could each serve the request, given the present use."""
        available = self.suitable & usage.free
        models = [(dict(each), self.share_of(each) or {}) for each in self._capacities.values]
        for name in {name for _, share in models for name in share}:
            if not isinstance(consumed := usage.consumed(name), int):
                room = [
                    amount(capacities[name].value) - share[name] if name in share else MAX_AMOUNT
                    for capacities, share in models
                ]
                available &= consumed <= np.array(room)[self._capacities.codes]
        return available

    def share_of(self, capacities: Capacities) -> Share | None:
        """Returns what the request takes of a device with these capacities, if they suffice."""
        return _share_of(capacities, tuple(self.ask.request.capacity.requests.items()))

    def candidates(self, rows: Iterable[int], used: Used) -> Iterator[tuple[int, Candidate]]:
        """Yields the rows of one site that the selectors accept or raise an error on."""
        verdicts, codes, devices = self.verdicts.values, self.verdicts.codes, self._table.devices
        models, tolerated = self._capacities.codes, self.tolerated
        for row in rows:
            verdict = verdicts[codes.item(row)]
            if verdict.is_accepted:
                if (share := self._shares[models.item(row)]) is not None:
                    yield row, Candidate(devices[row], used, share, tolerated.item(row))
            elif verdict.is_faulty:
                fault = _Fault(self.ask, devices[row], verdict.passed)
                yield row, Candidate(devices[row], used, {}, fault=fault)

    @cached_property
    def _shares(self) -> list[Share | None]:
        return list(map(self.share_of, self._capacities.values))

    def _is_large_enough(self, capacities: Capacities) -> bool:
        return self.share_of(capacities) is not None


@dataclass(frozen=True, slots=True)
class _Fault:
    """A selector's error. The text is rebuilt on demand, since it may differ for each device."""

    ask: Ask
    device: Device
    position: int

    def __str__(self) -> str:
        ask, position = self.ask, self.position
        owner, selectors = f"class {ask.device_class}", ask.device_class.spec.selectors
        if position >= len(selectors):
            position -= len(selectors)
            owner, selectors = f"claim {ask.claim}", ask.request.selectors
        try:
            selector(selectors[position].cel.expression).matches(self.device.facts)
        except SelectorError as error:
            return f"{owner}: selector #{position}: CEL runtime error: {error}"
        raise AssertionError("a selector's verdict on a device never changes")


@lru_cache(maxsize=4096)
def _share_of(capacities: Capacities, requests: tuple[tuple[str, Quantity], ...]) -> Share | None:
    return share_of(dict(capacities), dict(requests))


def _select(selectors: Sequence[DeviceSelector], device: Device) -> Selection:
    for position, each in enumerate(selectors):
        try:
            if not selector(each.cel.expression).matches(device.facts):
                return Selection(position)
        except SelectorError:
            return Selection(position, is_faulty=True)
    return Selection(len(selectors), is_accepted=True)
