"""Reads from the store and the writer what became of pods and Reservations."""

from collections.abc import Iterator

from scheduler.explain import keys
from scheduler.offline.admission.objects import POD
from scheduler.offline.run import OfflineRun
from scheduler.offline.simulation import devices
from scheduler.offline.simulation.report import Pending, Placed, Preempted, brief
from scheduler.offline.simulation.writer import SimulationWriter
from scheduler.offline.store import Key, Manifest
from scheduler.offline.workloads.owners import workload_of
from scheduler.queue.entry import State
from scheduler.sdk import Pod


class Outcomes:
    def __init__(self, run: OfflineRun, writer: SimulationWriter) -> None:
        self._run = run
        self._store = run.store
        self._writer = writer

    def of(self, pod: Manifest) -> Placed | Pending:
        """Returns the outcome of a pod that was pending at the start."""
        key, owner = Key.of(pod), workload_of(pod)
        workload = f"{owner.kind}/{owner.name}" if owner else ""
        if (latest := self._store.objects.get(key)) is None:
            return Pending(key.namespace, key.name, "it was placed, and then preempted", workload)
        written = latest["metadata"].get("annotations", {})
        record = None
        if keys.TRANSFORMATIONS in written:  # every whole record has it
            own = keys.without_results(written)
            record = {name: text for name, text in written.items() if name not in own}
        if node_name := latest["spec"].get("nodeName"):
            own_devices = devices.of_pod(latest, self._store.objects)
            return Placed(key.namespace, key.name, node_name, workload, record, own_devices)
        return Pending(key.namespace, key.name, self._why_pending(latest), workload, record)

    def preempted(self) -> Iterator[Preempted]:
        """Yields the deleted victims, but not the pods that were only rejected in Permit."""
        victims = {event.regarding.uid: event for event in self._writer.preemptions}
        for event in victims.values():
            pod = event.regarding
            is_gone = Key(*POD, pod.namespace, pod.name) not in self._store.objects
            if is_gone and isinstance(pod, Pod):
                by = str(event.related or "a Reservation")
                yield Preempted(
                    pod.namespace, pod.name, pod.node_name, by, event.note.partition(": ")[2]
                )

    def unplaced_reservations(self) -> Iterator[str]:
        for key, manifest in self._store.objects.items():
            status = manifest.get("status", {})
            if key.kind == "Reservation" and status.get("phase") in ("Pending", "Waiting"):
                why = " ".join(each.get("message", "") for each in status.get("conditions", ()))
                state = "holds no room" if status["phase"] == "Pending" else "is not ready"
                yield f"Reservation {key.name} {state}: {brief(why.strip())}"

    def _why_pending(self, pod: Manifest) -> str:
        if message := self._writer.messages.get(pod["metadata"]["uid"]):
            return message
        if gates := pod["spec"].get("schedulingGates"):
            return f"waiting for scheduling gates: {', '.join(g.get('name', '') for g in gates)}"
        scheduler = self._run.scheduler
        entry = scheduler.queue.get(pod["metadata"]["uid"])
        if entry and (gate := scheduler.policy.gate(entry.pod)):
            return gate.message
        if entry and entry.state in (State.ACTIVE, State.IN_FLIGHT):
            return "its first attempt had not ended when the run did, since some hook is slow"
        return "a plugin holds it back, and has given no reason"
