"""Parses the subject of `berth explain`: a pod's name, or `TYPE/NAME` as kubectl takes it."""

from typing import Final, NamedTuple

from scheduler.model.names import is_subdomain

_SHORT_NAMES: Final = {
    "po": "pod",
    "deploy": "deployment",
    "rs": "replicaset",
    "sts": "statefulset",
    "ds": "daemonset",
    "rc": "replicationcontroller",
    "cj": "cronjob",
    "js": "jobset",
    "lws": "leaderworkerset",
    "pg": "podgroup",
    "vj": "job.batch.volcano.sh",
    "vcjob": "job.batch.volcano.sh",
}
_KINDS: Final = {
    *(each.partition(".")[0] for each in _SHORT_NAMES.values()),
    *("gang", "raycluster", "rayjob", "rayservice"),
    *("pytorchjob", "tfjob", "mpijob", "xgboostjob", "paddlejob", "jaxjob"),
}
"""The kinds that need no API group. Any other kind of owner can be named with its group."""


class Subject(NamedTuple):
    kind: str
    """The kind in lower case. It may be a plural if it is not one of the known kinds."""
    group: str
    """The API group, which may begin with a version. Empty matches any group."""
    name: str
    text: str
    """The subject as the user wrote it."""

    @classmethod
    def parse(cls, text: str) -> "Subject":
        """Raises `ValueError`."""
        written, _, name = text.rpartition("/")
        kind, _, group = _SHORT_NAMES.get(written.lower(), written.lower() or "pod").partition(".")
        if kind.removesuffix("s") in _KINDS:
            kind = kind.removesuffix("s")
        if not is_subdomain(name) or (written and not is_subdomain(written.lower())):
            raise ValueError(f"{text!r} is not the name of a pod, nor TYPE/NAME")
        if not (group or kind in _KINDS):
            raise ValueError(
                f"{written!r} is not a workload type. Give a pod's own name, and its namespace "
                "with -n; or a type such as job, deploy, sts, podgroup or KIND.GROUP"
            )
        return cls(kind, group or ("batch" if kind == "job" else ""), name, text)
