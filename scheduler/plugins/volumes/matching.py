"""Matches a pod's unbound claims on each node to an existing volume, or to provisioning."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator, Sequence
from typing import Final, NamedTuple

import numpy as np

from scheduler.plugins.volumes.available import AvailableByClass, CapacityByClass
from scheduler.plugins.volumes.csi import CSI_DRIVERS
from scheduler.plugins.volumes.objects import (
    CLASSES,
    VOLUMES,
    Claim,
    PersistentVolume,
    StorageClass,
)
from scheduler.plugins.volumes.reach import within
from scheduler.sdk import Amounts, Mask, Nodes, NodeSelector, PluginError, Tally, View


class Assumed(NamedTuple):
    """A claim's assumed binding: chosen, but not yet shown by the API server."""

    claim: tuple[str, str]
    class_name: str
    volume_name: str
    """Empty if the volume is to be provisioned."""
    node_name: str
    """The node that the pod is assumed on."""


def _index_keys(assumed: Assumed) -> list[Hashable]:
    return [assumed.claim, assumed.class_name] if assumed.volume_name else [assumed.claim]


ASSUMED: Final = Tally[Assumed](index=_index_keys)


class Choice(NamedTuple):
    claim: Claim
    volume: PersistentVolume | None
    """None if the volume is to be provisioned."""
    provisioned_for: str = ""
    """The node of another pod of the plan, if the volume is to be provisioned for that pod."""

    def assumed_on(self, node_name: str) -> Assumed:
        volume_name = self.volume.name if self.volume else ""
        return Assumed(_key(self.claim), self.claim.class_name, volume_name, node_name)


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
    """Matches claims on many nodes. As in kube-scheduler, the first unmet claim rejects a node."""

    def __init__(
        self,
        claims: Sequence[Claim],
        view: View,
        nodes: Nodes,
        cluster: View,
        changed: Collection[Assumed] = (),
    ) -> None:
        """Bindings that are in `view` but not in the live `cluster` are only planned.

        Each binding in `changed` is toggled: omitted if the view has it, and added if not.
        """
        self._view = view
        self._cluster = cluster
        self._shared: list[Choice] = []
        self._changed = changed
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
        return self._shared + [
            Choice(claim, volumes[found] if (found := positions[position]) < len(volumes) else None)
            for claim, volumes, positions in self._offers
        ]

    def chosen_volumes(self) -> set[str]:
        """The names of the volumes that some claim gets on some node."""
        return {
            volumes[position].name
            for _, volumes, positions in self._offers
            for position in np.unique(positions[positions < len(volumes)]).tolist()
        }

    def _follow_earlier_choice(self, claim: Claim) -> bool:
        """Applies the choice of a pod that shares the claim. Returns whether there was one."""
        selected = claim.annotations.selected_node
        node_names = []
        for assumed in self._assumed(_key(claim)):
            if not assumed.volume_name:
                if claim.is_for_many_nodes and self._is_only_planned(assumed):
                    # A single pod can wait for the volume, but the pods of a plan start together.
                    self._shared.append(Choice(claim, None, assumed.node_name))
                    self.no_volume |= ~self._allowed_by(self._view.get(CLASSES, claim.class_name))
                    return True
                node_names.append(assumed.node_name)
            elif volume := self._view.get(VOLUMES, assumed.volume_name):
                self._offers.append(self._offer_only(claim, volume))
                self.no_volume |= self._offers[-1].unmet
                return True
        if node_names := node_names or ([] if selected is None else [selected]):
            self._offers.append(_Offer(claim, (), np.zeros(len(self._nodes), dtype=np.int64)))
            self.no_volume |= ~self._nodes.named(node_names)
        return bool(node_names)

    def _is_only_planned(self, assumed: Assumed) -> bool:
        return assumed not in self._cluster.keys(ASSUMED, assumed.claim)

    def _allowed_by(self, storage_class: StorageClass | None) -> Mask:
        topologies = storage_class.allowed_topologies if storage_class else ()
        if not topologies:
            return np.ones(len(self._nodes), dtype=np.bool_)
        return self._nodes.matching(NodeSelector(tuple(each.as_node_term() for each in topologies)))

    def _assumed(self, heading: Hashable) -> Collection[Assumed]:
        listed = self._view.keys(ASSUMED, heading)
        changed = [each for each in self._changed if heading in _index_keys(each)]
        return sorted(set(listed).symmetric_difference(changed)) if changed else listed

    def _offer(self, claim: Claim) -> _Offer:
        for volume in self._view.find(VOLUMES, _key(claim)):
            if volume.is_reserved_for(claim) and _can_serve(volume, claim):
                return self._offer_only(claim, volume)
        free = self._view.summary(AvailableByClass).of(claim.class_name)
        taken = [each.volume_name for each in self._assumed(claim.class_name)]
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
        self.no_volume |= where & ~self._allowed_by(storage_class)
        driver = self._view.get(CSI_DRIVERS, storage_class.provisioner)
        if driver and driver.spec.storage_capacity:
            enough = self._view.summary(CapacityByClass).is_enough(claim, self._nodes)
            self.no_room |= where & ~self.no_volume & ~enough


def unmet(claims: Sequence[Claim], view: View, nodes: Nodes, cluster: View) -> tuple[Mask, Mask]:
    """Returns the nodes that lack a volume, and those that lack the capacity to provision one."""
    baseline = nodes.baseline
    matching = Matching(claims, baseline, nodes, cluster)
    no_volume, no_room = matching.no_volume, matching.no_room
    if baseline is view:
        return no_volume, no_room
    for names, changed in _own_changes(claims, view, baseline, matching.chosen_volumes()):
        if (here := nodes.named(names)).any():
            matching = Matching(claims, baseline, nodes, cluster, changed)
            no_volume[here], no_room[here] = matching.no_volume[here], matching.no_room[here]
    return no_volume, no_room


def _own_changes(
    claims: Sequence[Claim], view: View, baseline: View, chosen: Collection[str]
) -> Iterator[tuple[list[str], set[Assumed]]]:
    """Groups the nodes on which `view` takes or frees the same volumes, relative to `baseline`.

    Each group comes with the changes of one of its nodes. A node is omitted if it only loses
    volumes that the claims have not `chosen` on any node.
    """
    affected: set[str] = set()
    own = {_key(claim) for claim in claims}
    changes = defaultdict[str, set[Assumed]](set)
    effects = defaultdict[str, set[Hashable]](set)
    for heading in {*own, *(claim.class_name for claim in claims)}:
        before = set(baseline.keys(ASSUMED, heading))
        for each in before.symmetric_difference(view.keys(ASSUMED, heading)):
            changes[each.node_name] |= {each}
            effect = each if each.claim in own else (each.volume_name, each in before)
            effects[each.node_name] |= {effect}
            if each.claim in own or each in before or each.volume_name in chosen:
                affected.add(each.node_name)
    alike = defaultdict[Hashable, list[str]](list)
    for node_name in affected:
        alike[frozenset(effects[node_name])].append(node_name)
    return ((names, changes[names[0]]) for names in alike.values())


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
