"""Pods that come and go all the time, on nodes that have barely enough room for them."""

import random
import threading
import time

from scheduler.model.errors import ApiError
from scheduler.sandbox.manifests import node, pod
from tests.support.kubectl import PODS
from tests.support.waiting import wait_until

POOL = {"pool": "churn"}
NODES = [node(f"churn-{number}", cpu=4, labels=POOL) for number in range(4)]

# Half of the names are in use at a time, and their pods ask for about all that the nodes have.
_NAMES = [f"churn-{number}" for number in range(36)]
_SIZES = ["250m", "500m", "1", "1750m"]
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.025, 0.2
_PAUSE_PER_LATENCY = 4


class Churn:
    """Each step picks a name, and creates its pod or, if that exists, deletes it."""

    def __init__(self, api, history, seed):
        self.schedulers = ["berth"]
        self._api = api
        self._history = history
        self._chance = random.Random(seed)
        self._steps = 0
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="churn", daemon=True)

    def __enter__(self):
        self._api.create_all(self._pod(name) for name in _NAMES[::2])
        self._thread.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def stop(self):
        self._stopping.set()
        self._thread.join()

    def advance(self, steps=15):
        """Wait until so many more pods were created or deleted."""
        goal = self._steps + steps
        wait_until(lambda: self._steps >= goal, "pods to come and go", timeout=90)

    def _run(self):
        """A busy machine gets longer pauses. Otherwise a test that waits would slow all others."""
        pause = _SHORTEST_PAUSE
        while not self._stopping.wait(pause):
            start = time.monotonic()
            # A pod that goes unseen could take the evidence of an overcommit with it.
            if self._history.is_following:
                self._step(self._chance.choice(_NAMES))
            latency = time.monotonic() - start
            pause = min(max(_SHORTEST_PAUSE, _PAUSE_PER_LATENCY * latency), _LONGEST_PAUSE)

    def _step(self, name):
        try:
            try:
                self._api.create(self._pod(name))
            except ApiError as error:
                if error.status != 409:
                    raise
                self._api.delete(f"{PODS}/{name}")
        except ApiError:
            return  # the control plane is what some scenarios break
        self._steps += 1

    def _pod(self, name):
        cpu, scheduler = self._chance.choice(_SIZES), self._chance.choice(self.schedulers)
        return pod(name, cpu=cpu, scheduler_name=scheduler, nodeSelector=POOL)
