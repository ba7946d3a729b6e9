"""How long binding pauses when the leader goes: `python -m benchmarks.failover`.

Two replicas run with the default Lease times while pods arrive steadily. The gap runs from the
signal until a pod is bound that was created after the Lease had passed, so it includes the pods
that queued up meanwhile. The signal comes just after a renewal, the worst moment for a kill.
"""

import itertools
import signal
import sys
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from typing import Final

from benchmarks.alongside import alongside
from scheduler.sandbox import Api, Process, Sandbox
from scheduler.sandbox.manifests import node, pod

LEASE_DURATION: Final = 15
TARGETS: Final = {signal.SIGTERM: 2, signal.SIGKILL: LEASE_DURATION + 3}
PODS_A_SECOND: Final = 20
LEASE: Final = "/apis/coordination.k8s.io/v1/namespaces/default/leases/berth"
PODS: Final = "/api/v1/namespaces/default/pods"


def main() -> int:
    with Sandbox() as sandbox:
        gaps = measure(sandbox, {})
    for number, target in TARGETS.items():
        print(f"{number.name}: binding resumed after {gaps[number]:.2f} s (target: {target} s)")
    return int(any(gaps[number] > target for number, target in TARGETS.items()))


def measure(sandbox: Sandbox, times: Mapping[str, str]) -> dict[signal.Signals, float]:
    """`times` are fields of `leaderElection`."""
    config = {"leaderElection": {"resourceNamespace": "default", **times}}
    gaps = {}
    sandbox.api.create_all(node(f"node-{n}") for n in range(50))
    leader = sandbox.berth(config)
    _bind_a_new_pod(sandbox.api, "first")
    with _arriving_pods(sandbox.api):
        for number in TARGETS:
            standby = sandbox.berth(config)
            gaps[number] = _gap(sandbox.api, leader, number)
            leader = standby
    return gaps


def _gap(api: Api, leader: Process, number: signal.Signals) -> float:
    before = api.get(LEASE)["spec"]
    _wait(lambda: api.get(LEASE)["spec"] != before, "a renewal")
    signalled = time.monotonic()
    leader.send_signal(number)
    holder = before["holderIdentity"]
    _wait(lambda: api.get(LEASE)["spec"].get("holderIdentity") != holder, "the Lease to pass")
    _bind_a_new_pod(api, f"after-{number.name.lower()}")
    return time.monotonic() - signalled


def _bind_a_new_pod(api: Api, name: str) -> None:
    api.create(pod(name))
    _wait(lambda: "nodeName" in api.get(f"{PODS}/{name}")["spec"], f"the bind of pod {name}")


def _wait(is_done: Callable[[], bool], what: str) -> None:
    deadline = time.monotonic() + 4 * LEASE_DURATION
    while not is_done():
        if time.monotonic() > deadline:
            raise SystemExit(f"gave up waiting for {what}")
        time.sleep(0.02)


def _arriving_pods(api: Api) -> AbstractContextManager[None]:

    def create(stopped: threading.Event) -> None:
        for serial in itertools.count():
            if stopped.wait(1 / PODS_A_SECOND):
                return
            api.create(pod(f"pod-{serial}"))

    return alongside(create)


if __name__ == "__main__":
    sys.exit(main())
