"""Searches one node for devices that meet a pod's demand.

The search returns the same solution, and raises the same errors, as kube-scheduler's depth-first
search. It skips only branches that are known to fail.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

from scheduler.plugins.devices.capacity import Share
from scheduler.plugins.devices.demand import MOST_DEVICES, Ask, Demand
from scheduler.plugins.devices.ledger import Used
from scheduler.plugins.devices.objects import Attribute
from scheduler.plugins.devices.pools import Device, Flaw
from scheduler.sdk import PluginError


class AllocationError(PluginError):
    """The search failed with an error. As in kube-scheduler, this fails the pod's attempt."""


class OutOfStepsError(Exception):
    """The search used up its budget of steps."""


class Candidate(NamedTuple):
    device: Device
    used: Used
    """What other pods use at the device's site."""
    share: Share
    is_tolerated: bool = True
    fault: object = ""
    """The error of a selector on this device, raised only if the search reaches the device."""


class Choice(NamedTuple):
    ask: Ask
    device: Device
    share: Share


class Search:
    def __init__(
        self,
        demand: Demand,
        candidates: Mapping[Ask, Sequence[Candidate]],
        flaws: Sequence[Flaw],
        steps: int,
    ) -> None:
        self.steps = steps
        """How many more devices the search may look at."""
        self._requests = demand.requests
        self._flaws = flaws
        self._candidates: dict[Ask, Sequence[Candidate]] = {}
        self._counts: dict[Ask, int] = {}
        self._chosen: list[Choice] = []
        self._choices_of = defaultdict[Device, list[Choice]](list)
        self._sizes = Counter[str]()
        self._drawn = Counter[Hashable]()
        self._drawing: set[Device] = set()
        """The chosen devices that no other pod uses. `_drawn` includes their counters."""
        self._values = defaultdict[Hashable, list[Attribute | None]](list)
        self._likeness: dict[Device, Hashable] = {}
        for claim in demand.claims:  # kube-scheduler's checks before the search, in the same order
            own = [asks for asks in self._requests if asks[0].claim is claim]
            least = sum(min(self._admit(ask, candidates[ask]) for ask in asks) for asks in own)
            if least > MOST_DEVICES:
                raise AllocationError(
                    f"claim {claim}: number of requested devices {least} "
                    f"exceeds the claim limit of {MOST_DEVICES}"
                )

    def run(self) -> Sequence[Choice] | None:
        """Returns the devices in the order of choosing, or None if the demand cannot be met."""
        try:
            if not self._is_hopeless() and self._meet(0):
                return self._chosen
        except RecursionError:  # the search recurses once for each device
            raise OutOfStepsError from None
        for flaw in self._flaws:
            if flaw.duplicate:
                pool, name = flaw.pool[1], flaw.duplicate
                raise AllocationError(f"pool {pool} is invalid: duplicate device name {name}")
        return None

    def _admit(self, ask: Ask, candidates: Sequence[Candidate]) -> int:
        """Records the usable candidates, and returns how many devices the ask needs."""
        if not ask.takes_all:
            self._candidates[ask] = [each for each in candidates if self._is_open(ask, each)]
            self._counts[ask] = ask.request.count
            return ask.request.count
        for flaw in self._flaws:
            state = "being updated" if flaw.is_incomplete else "invalid"
            raise AllocationError(
                f"{ask}: asks for all devices, "
                f"but resource pool {'/'.join(flaw.pool)} is currently {state}"
            )
        for each in candidates:
            if each.fault:
                raise AllocationError(each.fault)
        self._candidates[ask] = [c for c in candidates if c.used.has_capacity(c.device, c.share)]
        self._counts[ask] = len(self._candidates[ask])
        return self._counts[ask]

    def _is_hopeless(self) -> bool:
        """Whether there are too few devices, and the search could not raise an error first."""
        if len(self._requests) < 2:
            return False
        for ask, candidates in self._candidates.items():
            if (ask.takes_all and ask.constraints) or any(each.fault for each in candidates):
                return False
        devices, least = set[Device](), 0
        for asks in self._requests:
            possible = [a for a in asks if 0 < self._counts[a] <= len(self._candidates[a])]
            if not possible:
                return True
            theirs = {each.device for ask in possible for each in self._candidates[ask]}
            are_shared = any(each.spec.allow_multiple_allocations for each in theirs)
            if not (are_shared or any(ask.request.admin_access for ask in possible)):
                devices |= theirs
                least += min(map(self._counts.__getitem__, possible))
        return least > len(devices)

    def _meet(self, index: int) -> bool:
        """Chooses devices for the request at `index` and all later requests."""
        if index == len(self._requests):
            return True
        for ask in self._requests[index]:
            self._step()
            count = self._counts[ask]
            if 0 < count <= MOST_DEVICES - self._sizes[ask.claim.name]:
                take = self._take_all if ask.takes_all else self._take
                if take(index, ask, count, 0):
                    return True
        return False

    def _take(self, index: int, ask: Ask, needed: int, start: int) -> bool:
        """Tries devices in ascending order only, since other orders repeat the same sets."""
        if not needed:
            return self._meet(index + 1)
        candidates, failed = self._candidates[ask], set[Hashable]()
        for position in range(start, len(candidates)):
            self._step()
            candidate = candidates[position]
            if not self._is_open(ask, candidate):
                continue
            if candidate.fault:
                raise AllocationError(candidate.fault)
            if len(candidates) - position < needed or not self._agrees(ask, candidate.device):
                continue
            if failed and self._role(candidate) in failed:
                continue
            self._choose(ask, candidate)
            if self._take(index, ask, needed - 1, position + 1):
                return True
            self._take_back()
            failed.add(self._role(candidate))
        return False

    def _take_all(self, index: int, ask: Ask, needed: int, start: int) -> bool:
        if not needed:
            return self._meet(index + 1)
        self._step()
        candidate = self._candidates[ask][start]
        if not self._is_open(ask, candidate):
            return False
        if not self._agrees(ask, candidate.device):
            raise AllocationError(
                f"{ask}: cannot add device {candidate.device} "
                "because a claim constraint would not be satisfied"
            )
        self._choose(ask, candidate)
        if self._take_all(index, ask, needed - 1, start + 1):
            return True
        self._take_back()
        return False

    def _step(self) -> None:
        self.steps -= 1
        if self.steps < 0:
            raise OutOfStepsError

    def _is_open(self, ask: Ask, candidate: Candidate) -> bool:
        """Whether the device can join the chosen devices, ignoring the claim's constraints."""
        device, used, share, is_tolerated, fault = candidate
        earlier = self._choices_of.get(device, ())
        is_sharable = device.spec.allow_multiple_allocations
        if ask.request.admin_access:
            if not is_sharable and any(each.ask.claim is ask.claim for each in earlier):
                return False
        elif device in used.whole or (not is_sharable and (earlier or device in used)):
            return False
        if fault or not is_tolerated:
            return bool(fault)
        if device.draws and not earlier and device not in used:
            for counter, wanted, limit in device.draws:
                if used.counters.get(counter, 0) + self._drawn[counter] + wanted > limit:
                    return False
        if not is_sharable:
            return True
        together = {name: n + sum(c.share[name] for c in earlier) for name, n in share.items()}
        return used.has_capacity(device, together)

    def _agrees(self, ask: Ask, device: Device) -> bool:
        for key, attribute, is_distinct in ask.constraints:
            value, earlier = device.attribute(attribute), self._values[key]
            if value is None or (earlier and (value in earlier) == is_distinct):
                return False
        return True

    def _choose(self, ask: Ask, candidate: Candidate) -> None:
        device, choice = candidate.device, Choice(ask, candidate.device, candidate.share)
        if not self._choices_of[device] and device not in candidate.used:
            for draw in device.draws:
                self._drawn[draw.counter] += draw.amount
            self._drawing.add(device)
        self._chosen.append(choice)
        self._choices_of[device].append(choice)
        self._sizes[ask.claim.name] += 1
        for each in ask.constraints:
            self._values[each.key].append(device.attribute(each.attribute))

    def _take_back(self) -> None:
        ask, device, _ = self._chosen.pop()
        self._choices_of[device].pop()
        self._sizes[ask.claim.name] -= 1
        for each in ask.constraints:
            self._values[each.key].pop()
        if not self._choices_of[device] and device in self._drawing:
            self._drawing.remove(device)
            for draw in device.draws:
                self._drawn[draw.counter] -= draw.amount

    def _role(self, candidate: Candidate) -> Hashable:
        """Returns a key that interchangeable devices share. If one of them fails, all do."""
        if not self._likeness:
            self._likeness = self._compare_devices()
        device, used = candidate.device, candidate.used
        consumed = tuple(used.shares[device].items()) if device in used.shares else None
        earlier = tuple(each.ask for each in self._choices_of.get(device, ()))
        return self._likeness[device], device in used.whole, consumed, earlier

    def _compare_devices(self) -> dict[Device, Hashable]:
        traits = defaultdict[Device, list[Hashable]](list)
        for ask, candidates in self._candidates.items():
            for device, _, _, is_tolerated, fault in candidates:
                values = (device.attribute(each.attribute) for each in ask.constraints)
                traits[device] += (ask, is_tolerated, bool(fault), *values)
                if ask.takes_all and ask.constraints:  # the order decides which error is raised
                    traits[device].append(device)
        codes: dict[Hashable, int] = {}
        for device, own in traits.items():
            own.append(device.draws)
            if device.spec.allow_multiple_allocations:
                own.append(tuple(device.spec.capacity.items()))
        return {device: codes.setdefault(tuple(own), len(codes)) for device, own in traits.items()}
