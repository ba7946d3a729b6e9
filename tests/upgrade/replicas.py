"""Runs the pods that the real Deployment controller makes, each with the code of its release."""

import re
from urllib.request import urlopen

from tests.support import containers
from tests.support.helm import NAMESPACE
from tests.support.history import name_of
from tests.support.waiting import wait_until

DEPLOYMENT = f"/apis/apps/v1/namespaces/{NAMESPACE}/deployments/berth"

_FIRST_ENTRY_POINT = """
import sys

sys.path[:0] = {code!r}

from scheduler.cli import main
from scheduler.kube import sources

sources.SERVICE_ACCOUNT = {{root!r}} / sources.SERVICE_ACCOUNT.relative_to("/")
main(prog_name="berth")
"""


class Replicas:
    def __init__(self, cluster, folder, released_code):
        self.running = {}
        self.stopped = {}
        self._cluster = cluster
        self._folder = folder
        self._first_entry_point = _FIRST_ENTRY_POINT.format(code=released_code)
        cluster.controller_manager([f"{k}-controller" for k in ("deployment", "replicaset", "job")])

    def roll_out(self, after_each_step=lambda: None):
        """Starts and stops one process at a time, until the Deployment's rollout is complete."""
        while (step := wait_until(self._next_step, "the rollout to go on", 90)) != "complete":
            step()
            assert len(self.leaders()) <= 1
            after_each_step()

    def leaders(self):
        return [name for name, process in self.running.items() if _leads(process)]

    def logs(self):
        return "".join(each.output() for each in (self.stopped | self.running).values())

    def _next_step(self):
        deployment = self._cluster.api.get(DEPLOYMENT)
        pods = {name_of(each): each for each in self._cluster.api.list(containers.PODS)}
        if gone := self.running.keys() - pods.keys():
            return lambda: self._stop(min(gone))
        if new := pods.keys() - self.running.keys():
            return lambda: self._start(pods[min(new)])
        return _is_complete(deployment) and "complete"

    def _start(self, pod):
        is_first_release = "initContainers" not in pod["spec"]
        code = {"entry_point": self._first_entry_point} if is_first_release else {}
        process = containers.start(self._cluster, pod, self._folder, **code)
        self.running[name_of(pod)] = containers.wait_ready(self._cluster, pod, process)

    def _stop(self, name):
        self.stopped[name] = self.running.pop(name)
        self.stopped[name].stop(grace=35)


def _is_complete(deployment):
    status = deployment["status"]
    counts = {status.get(each) for each in ("replicas", "updatedReplicas", "availableReplicas")}
    is_current = status.get("observedGeneration") == deployment["metadata"]["generation"]
    return is_current and counts == {deployment["spec"]["replicas"]}


def _leads(process):
    try:
        with urlopen(f"{process.url}/metrics") as reply:
            return bool(re.search(r"^berth_leader 1", reply.read().decode(), re.M))
    except OSError:  # it has exited
        return False
