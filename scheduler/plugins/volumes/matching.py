"""How a pod's unbound claims would be met on each node: by a volume, or by provisioning."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Final, NamedTuple

import numpy as np

from scheduler.plugins.volumes.available import AvailableByClass, CapacityByClass
from scheduler.plugins.volumes.csi import CSI_DRIVERS
from scheduler.plugins.volumes.objects import CLASSES, VOLUMES, Claim, PersistentVolume
from scheduler.plugins.volumes.reach import within
from scheduler.sdk import Amounts, Mask, Nodes, NodeSelector, PluginError, Tally, View


class Assumed(NamedTuple):
    """A claim's assumed binding: chosen, but not yet shown by the API server."""

    claim: tuple[str, str]
    class_name: str
    volume_name: str
    """Empty if the volume is to be provisioned, on the node that the pod is assumed on."""


def _index_keys(assumed: Assumed) -> list[Hashable]:
    return [assumed.claim, assumed.class_name] if assumed.volume_name else [assumed.claim]


ASSUMED: Final = Tally[Assumed](index=_index_keys)


class Choice(NamedTuple):
    claim: Claim
    volume: PersistentVolume | None
    """None if the volume is to be provisioned."""

    @property
    def assumed(self) -> Assumed:
        volume_name = self.volume.name if self.volume else ""
        return Assumed(_key(self.claim), self.claim.class_name, volume_name)


class _Offer(NamedTuple):
    """The existing volume that a claim gets on each node."""

    claim: Claim
    volumes: Sequence[PersistentVolume]
    positions: Amounts
    """For each node, an index into `volumes`, or `len(volumes)` if the claim gets none there."""

    @property
    def unmet(self) -> Mask:
        unmet: Mask = self.positions == len(self.volumes)
        return unmet


class Matching:
    """A node fails for the first claim that cannot be met there, as in kube-scheduler."""

    def __init__(self, claims: Sequence[Claim], view: View, nodes: Nodes) -> None:
        self._view = view
        self._nodes = nodes
        self._offers: list[_Offer] = []
        self._picked = defaultdict[str, list[Amounts]](list)
        self.no_volume = np.zeros(len(nodes), dtype=np.bool_)
        self.no_room = np.zeros(len(nodes), dtype=np.bool_)

        open_claims = [claim for claim in claims if not self._follow_earlier_choice(claim)]
        self._offers += map(self._offer, sorted(open_claims, key=lambda claim: claim.size))
        for offer in self._offers:
            self._provision(offer.claim, offer.unmet & ~self.no_volume & ~self.no_room)

    def choices(self, position: int) -> list[Choice]:
        """Returns the choice for each claim on the node at this position."""
        return [
            Choice(claim, volumes[found] if (found := positions[position]) < len(volumes) else None)
            for claim, volumes, positions in self._offers
        ]

    def _follow_earlier_choice(self, claim: Claim) -> bool:
        """Applies the choice of a pod that shares the claim. Returns whether there was one."""
        selected = claim.annotations.selected_node
        node_names = [] if selected is None else [selected]
        for assumed in self._view.keys(ASSUMED, _key(claim)):
            if not assumed.volume_name:
                node_names = list(self._view.tally(ASSUMED, assumed))
            elif volume := self._view.get(VOLUMES, assumed.volume_name):
                self._offers.append(self._offer_only(claim, volume))
                self.no_volume |= self._offers[-1].unmet
                return True
        if node_names:
            self._offers.append(_Offer(claim, (), np.zeros(len(self._nodes), dtype=np.int64)))
            self.no_volume |= ~self._nodes.named(node_names)
        return bool(node_names)

    def _offer(self, claim: Claim) -> _Offer:
        for volume in self._view.find(VOLUMES, _key(claim)):
            if volume.is_reserved_for(claim) and _can_serve(volume, claim):
                return self._offer_only(claim, volume)
        free = self._view.summary(AvailableByClass).of(claim.class_name)
        taken = [each.volume_name for each in self._view.keys(ASSUMED, claim.class_name)]
        earlier = self._picked[claim.class_name]
        earlier.append(free.index.first(self._nodes, free.suitable(claim, taken), earlier))
        return _Offer(claim, free.volumes, earlier[-1])

    def _offer_only(self, claim: Claim, volume: PersistentVolume) -> _Offer:
        reached = within(volume.spec.node_affinity.required, self._nodes)
        return _Offer(claim, (volume,), np.where(reached, 0, 1))

    def _provision(self, claim: Claim, where: Mask) -> None:
        if not where.any():
            return
        storage_class = self._view.get(CLASSES, claim.class_name)
        if storage_class is None:
            raise PluginError(f'failed to find storage class "{claim.class_name}"')
        if not storage_class.provisions:
            self.no_volume |= where
            return
        if topologies := storage_class.allowed_topologies:
            terms = tuple(each.as_node_term() for each in topologies)
            self.no_volume |= where & ~self._nodes.matching(NodeSelector(terms))
        driver = self._view.get(CSI_DRIVERS, storage_class.provisioner)
        if driver and driver.spec.storage_capacity:
            enough = self._view.summary(CapacityByClass).is_enough(claim, self._nodes)
            self.no_room |= where & ~self.no_volume & ~enough


def _key(claim: Claim) -> tuple[str, str]:
    return claim.namespace, claim.name


def _can_serve(reserved: PersistentVolume, claim: Claim) -> bool:
    """Whether a pre-bound volume suits its claim. Phase, selector and access modes are ignored."""
    return (
        reserved.class_name == claim.class_name
        and reserved.size >= claim.size
        and reserved.spec.volume_mode == claim.spec.volume_mode
        and reserved.spec.volume_attributes_class_name == claim.spec.volume_attributes_class_name
        and not reserved.deletion_timestamp
    )
