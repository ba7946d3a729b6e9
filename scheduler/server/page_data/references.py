"""How the debug port names a pod or a stand-in, which may share a name with others."""

from scheduler.explain.record import Record
from scheduler.sdk import Pod


def reference(pod: Pod | Record) -> dict[str, str]:
    """A stand-in's kind is the name of the plugin that made it."""
    name = pod.pod if isinstance(pod, Record) else str(pod)
    return {"kind": pod.stand_in_of or "Pod", "pod": name, "uid": pod.uid}
