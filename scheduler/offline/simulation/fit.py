"""Makes copies of the pod or workload that `--fit` names."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Final

import msgspec

from scheduler.offline.admission.inventory import Inventory
from scheduler.offline.admission.objects import POD, as_new, normalized
from scheduler.offline.inputs.entry import Entry, InputError, Inputs, Origin
from scheduler.offline.kinds import FOR_DEFAULTS
from scheduler.offline.store import Key, Manifest, merged
from scheduler.offline.workloads import WORKLOADS, gangs
from scheduler.offline.workloads.reader import MOST_PODS, Template

_FIRST_ROUND: Final = 64
_SIZE_FIELDS: Final = {
    **{("apps/v1", kind): ["replicas"] for kind in ("Deployment", "ReplicaSet", "StatefulSet")},
    ("v1", "ReplicationController"): ["replicas"],
    ("batch/v1", "Job"): ["parallelism", "completions"],
}
"""The size fields of the workloads that `--fit` grows pod by pod, unless they are a gang."""


class Sample:
    def __init__(self, inputs: Inputs, inventory: Inventory) -> None:
        """Raises `InputError`. Other objects in the file are created along with the workload."""
        self._inventory = inventory
        policies = {(kind.api_version, kind.name) for kind in FOR_DEFAULTS}
        self._others = self._of_the_cluster(key for key in inventory.objects if key[:2] in policies)
        self._copied: list[Entry] = []
        for entry in inputs.entries:
            if _makes_pods(entry) or entry.manifest["kind"] == "PodGroup":
                self._copied.append(self._as_new(entry))
            else:
                self._others.append(entry)
        trial = self._applied(self._copied)
        self.left_out, self.notes = trial.left_out, trial.notes
        pods = [msgspec.convert(e, Template) for k, e in trial.objects.items() if k[:2] == POD]
        workloads = list(filter(_makes_pods, self._copied))
        in_gangs = bool(pods) and all(map(gangs.is_in_a_gang, pods))
        if len(workloads) != 1 and not in_gangs:
            problem = f"it needs one pod or workload, but it has {len(workloads)}"
            raise InputError("--fit", problem, *(each.reason for each in trial.left_out[:1]))
        self._workload = workloads[0]
        key = Key.of(self._workload.manifest)
        self.name = key.name
        self._is_whole = in_gangs or key[:2] not in (POD, *_SIZE_FIELDS)
        self.size = len(pods) if self._is_whole else 1
        """How many pods each copy has."""
        if key.kind == "DaemonSet" or not self.size:
            raise InputError(
                "--fit", f"{key.title} has no pods, or one for each node; pass it with -f"
            )
        names = {name for pod in pods for name in gangs.gang_names(pod)}
        self._copied += self._of_the_cluster(
            each
            for each in inventory.objects
            if each[1:3] == ("PodGroup", key.namespace)
            and each.name in names
            and each not in trial.objects
        )

    def copies(self) -> Iterator[list[Manifest]]:
        """Yields the objects to create for each further copy, with its pods last."""
        taken = set(self._inventory.objects)
        others: list[Manifest] = []
        for entries in self._whole_copies() if self._is_whole else self._scaled_up():
            new = {k: each for k, each in self._applied(entries).objects.items() if k not in taken}
            taken.update(new)
            others += (each for key, each in new.items() if key[:2] != POD)
            pods = [_non_preempting(each) for key, each in new.items() if key[:2] == POD]
            for copy in [pods] if self._is_whole else ([pod] for pod in pods):
                yield [*others, *copy]
                others = []

    def _whole_copies(self) -> Iterator[list[Entry]]:
        for number in range(1, MOST_PODS // self.size + 1):
            yield [self._renamed(each, f"-copy-{number}") for each in self._copied]

    def _scaled_up(self) -> Iterator[list[Entry]]:
        """Scales a single workload up, so that affinity and spreading apply among all its pods."""
        entry, manifest = self._workload, self._workload.manifest
        doubling = (_FIRST_ROUND << power for power in itertools.count())
        for size in (*itertools.takewhile(lambda each: each < MOST_PODS, doubling), MOST_PODS):
            if fields := _SIZE_FIELDS.get(Key.of(manifest)[:2]):
                yield [entry.having(merged(manifest, {"spec": dict.fromkeys(fields, size)}))]
            else:
                names = ({"metadata": {"name": f"{self.name}-{each}"}} for each in range(size))
                yield [entry.having(merged(manifest, name)) for name in names]

    def _applied(self, entries: Sequence[Entry]) -> Inventory:
        inventory = self._inventory
        return Inventory(Inputs([*self._others, *entries]), inventory.watched, inventory.namespace)

    def _of_the_cluster(self, keys: Iterable[Key]) -> list[Entry]:
        objects = self._inventory.objects
        return [Entry(objects[key], Origin("the cluster"), is_from_snapshot=True) for key in keys]

    def _as_new(self, entry: Entry) -> Entry:
        with entry.error_context():
            manifest = normalized(entry.manifest, 0, self._inventory.namespace)
        return Entry(as_new(manifest), entry.origin)

    def _renamed(self, entry: Entry, suffix: str) -> Entry:
        name = {"metadata": {"name": Key.of(entry.manifest).name + suffix}}
        return self._as_new(entry.having(merged(gangs.renamed(entry.manifest, suffix), name)))


def _makes_pods(entry: Entry) -> bool:
    return (entry.manifest["apiVersion"], entry.manifest["kind"]) in (POD, *WORKLOADS)


def _non_preempting(pod: Manifest) -> Manifest:
    return {**pod, "spec": {**pod["spec"], "nodeName": "", "preemptionPolicy": "Never"}}
