"""Identifies a pod or a stand-in on the debug port, where a name alone may be ambiguous."""

from scheduler.explain.record import Record
from scheduler.sdk import Pod


def reference(pod: Pod | Record) -> dict[str, str]:
    """A stand-in's kind is the name of the plugin that made it."""
    name = pod.pod if isinstance(pod, Record) else str(pod)
    return {"kind": pod.stand_in_of or "Pod", "pod": name, "uid": pod.uid}
