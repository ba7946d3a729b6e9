"""Expands workloads into their missing pods, and the other objects that controllers create."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple

import msgspec

from scheduler.model.decode import NODES
from scheduler.model.node import Node
from scheduler.offline.admission import resource_claims
from scheduler.offline.admission.objects import POD, is_active, owned_by, uid_for
from scheduler.offline.admission.pods import admitted
from scheduler.offline.admission.policies import Policies
from scheduler.offline.admission.scaling import Minimums, scaled
from scheduler.offline.inputs.entry import Entry
from scheduler.offline.store import Key, Manifest
from scheduler.offline.workloads import WORKLOADS
from scheduler.offline.workloads.owners import controller_of, owners_of
from scheduler.offline.workloads.reader import PodSet, Remark, Source, check_size


class Plan(NamedTuple):
    """What is to be created for one workload."""

    entry: Entry
    objects: list[Manifest]
    missing: list[tuple[PodSet, Sequence[int | str]]]
    """Each set of pods, with the suffixes of those to make."""
    remarks: list[Remark]


class Expansion:
    def __init__(
        self, objects: dict[Key, Manifest], policies: Policies, minimums: Minimums
    ) -> None:
        self._objects = objects
        self._minimums = minimums
        self._policies = policies
        self._nodes = cache(self._decode_nodes)
        self._total = 0

    def plan(self, workloads: Mapping[Key, Entry]) -> dict[Key, Plan]:
        """Removes the pods that are replaced, and plans new pods. It checks their number too."""
        if not (chosen := list(_creating_pods(workloads))):
            return {}
        pods = defaultdict[Key, dict[Key, None]](dict)
        for key, pod in self._objects.items():
            for owner in owners_of(pod, self._objects) if key[:2] == POD else ():
                pods[owner][key] = None
        return {key: self._plan(key, workloads[key], list(pods[key])) for key in chosen}

    def pods(self, plan: Plan) -> Iterator[tuple[Manifest, list[Manifest]]]:
        """Yields each pod with its new volume claims. Store each pod before taking the next."""
        for pod_set, suffixes in plan.missing:
            with plan.entry.error_context(f".{pod_set.path}"):
                model = self._model(pod_set)
            for suffix in suffixes:
                metadata = model["metadata"] | {"name": self._free_name(pod_set, suffix)}
                metadata |= {name: dict(metadata[name]) for name in ("labels", "annotations")}
                pod = {**model, "metadata": metadata}
                metadata["uid"] = uid_for(pod)
                yield pod, list(pod_set.finish(pod, str(suffix)))

    def _plan(self, key: Key, entry: Entry, own: Sequence[Key]) -> Plan:
        active = sum(is_active(self._objects[each]) for each in own if each in self._objects)
        workload, remarks = scaled(self._objects[key], active, self._minimums)
        plan = Plan(entry, [], [], remarks)
        running = self._running(key, own, plan)
        with entry.error_context():
            for part in WORKLOADS[key[:2]](Source(workload, running, self._nodes)):
                if isinstance(part, PodSet):
                    plan.missing.append((part, self._missing(part, running)))
                elif isinstance(part, Remark):
                    plan.remarks.append(part)
                elif not (entry.is_stored and Key.of(part) in self._objects):
                    plan.objects.append(part)
        if not (running or any(suffixes for _, suffixes in plan.missing)):
            why = (
                "no node matches it"
                if key.kind == "DaemonSet"
                else "it has finished, or is scaled to zero"
            )
            plan.remarks.append(Remark(f"makes no pods: {why}"))
        return plan

    def _running(self, key: Key, own: Sequence[Key], plan: Plan) -> list[Manifest]:
        """Returns a workload's running pods. A workload without a UID is new, and replaces them."""
        present = {each: self._objects[each] for each in own if each in self._objects}
        running = {k: pod for k, pod in present.items() if plan.entry.is_stored and is_active(pod)}
        if present and not plan.entry.is_stored:
            plan.remarks.append(Remark("replaces the pods that it had"))
        # An ended pod of a StatefulSet must go, since its successor has the same name.
        if not running or key.kind in ("StatefulSet", "LeaderWorkerSet"):
            for gone in present.keys() - running.keys():
                resource_claims.release(self._objects.pop(gone), self._objects)
        return list(running.values())

    def _missing(self, pod_set: PodSet, running: Sequence[Manifest]) -> Sequence[int | str]:
        count = len(pod_set.suffixes)
        if pod_set.selector is not None:
            wanted = pod_set.selector.items()
            count -= sum(wanted <= pod["metadata"].get("labels", {}).items() for pod in running)
        self._total += max(count, 0)
        check_size(self._total, "spec.replicas")
        taken = {pod["metadata"]["name"] for pod in running}
        free = (each for each in pod_set.suffixes if f"{pod_set.name}-{each}" not in taken)
        return list(itertools.islice(free, max(count, 0)))

    def _model(self, pod_set: PodSet) -> Manifest:
        """Returns the pod that the whole set copies, so that one spec is checked and stored."""
        given = pod_set.template.metadata
        metadata = {
            "namespace": pod_set.owner["metadata"]["namespace"],
            "labels": {**given.labels, **pod_set.labels},
            "annotations": {**given.annotations, **pod_set.annotations},
            "ownerReferences": owned_by(pod_set.owner),
        }
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata}
        return admitted({**pod, "spec": pod_set.template.spec}, self._policies)

    def _free_name(self, pod_set: PodSet, suffix: int | str) -> str:
        """Returns an unused pod name, since workloads of different kinds may have the same name."""
        name = f"{pod_set.name}-{suffix}"
        while Key(*POD, pod_set.owner["metadata"]["namespace"], name) in self._objects:
            name += f"-{pod_set.owner['kind'].lower()}"
        return name

    def _decode_nodes(self) -> list[Node]:
        nodes = (each for key, each in self._objects.items() if key[:2] == ("v1", "Node"))
        return [NODES.decode(msgspec.json.encode(each)) for each in nodes]


def _creating_pods(workloads: Mapping[Key, Entry]) -> Iterator[Key]:
    """Yields the workloads that create pods. If a parent and its child are given, only one does.

    An exported parent defers to its child, as a CronJob does to its Job, which knows what is left.
    A Deployment does not defer, since it may have been edited after it scaled its ReplicaSets.
    """
    parents = {key: controller_of(entry.manifest) for key, entry in workloads.items()}
    given = workloads.keys() & parents.values()
    deferring = {
        key for key in given if key and workloads[key].is_stored and key.kind != "Deployment"
    }
    for key, entry in workloads.items():
        is_managed = parents[key] in given and parents[key] not in deferring
        if not (entry.is_from_snapshot or is_managed or key in deferring):
            yield key
