"""The contenders of each workload: both schedulers, and sometimes variants of Berth."""

import socket
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Final

import yaml

from benchmarks import ceiling, extras
from benchmarks.workloads import SCHEDULER_NAME, Cluster
from scheduler.sandbox import Process, Sandbox, transport
from scheduler.sandbox.api import Object
from scheduler.sandbox.ports import HOST

BERTH: Final = "berth"
KUBE_SCHEDULER: Final = "kube-scheduler"
CEILING: Final = "ceiling"

_PLUGINS: Final = Path(__file__).parent / "plugins"
_UNTHROTTLED: Final = {"clientConnection": {"qps": 1_000_000, "burst": 1_000_000}}


@dataclass(frozen=True)
class Contender:
    is_berth: bool = True
    plugins: Mapping[str, Object] = field(default_factory=dict)
    """The plugins to enable, with their args."""
    without: Sequence[str] = ()
    own: Object = field(default_factory=dict)
    """Fields of the BerthConfiguration."""
    settles: bool = False
    """Whether the clock starts only once start-up work has ended, to time a running scheduler."""
    prepare: Callable[[Sandbox, Cluster], Object | None] = lambda sandbox, cluster: None
    """Adds to the cluster for one run, and may return further fields of the configuration."""

    def start(self, sandbox: Sandbox, fields: Object) -> Process:
        plugins = {**self.plugins, **({"Settle": {}} if self.settles else {})}
        lineup = {
            "enabled": [{"name": name} for name in plugins],
            "disabled": [{"name": name} for name in self.without],
        }
        args = [{"name": name, "args": each} for name, each in plugins.items()]
        profiles = [
            {
                "schedulerName": SCHEDULER_NAME,
                "plugins": {"multiPoint": lineup},
                "pluginConfig": args,
            }
        ]
        config = {"leaderElection": {"leaderElect": False}, "profiles": profiles, **fields}
        if not self.is_berth:
            return sandbox.kube_scheduler(config | _UNTHROTTLED)
        documents = [
            {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}
            | config,
            {"apiVersion": "scheduler.berth/v1", "kind": "BerthConfiguration"}
            | {"pluginSources": [str(_PLUGINS)], **self.own},
        ]
        path = sandbox.directory / "benchmark.yaml"
        path.write_text(yaml.safe_dump_all(documents))
        return sandbox.berth(None, "--config", str(path))


class _Ceiling(Contender):
    def start(self, sandbox: Sandbox, fields: Object) -> Process:
        argv = [sys.executable, "-m", "benchmarks.ceiling", str(sandbox.kubeconfig)]
        process = sandbox.run(CEILING, argv, {"PYTHONPATH": str(_PLUGINS.parents[1])})
        process.wait_ready(lambda _: ceiling.READY in process.output())
        return process


def _run_extender(sandbox: Sandbox, cluster: Cluster, *, by_name: bool) -> Object:
    with socket.create_server((HOST, 0)) as spare:
        port = spare.getsockname()[1]
    url = f"http://{HOST}:{port}"
    server = sandbox.run(
        "extender", [sys.executable, str(_PLUGINS.parent / "extender.py"), str(port)]
    )
    server.wait_ready(lambda _: transport.probe(url, "/") > 0)
    verbs = {"filterVerb": "filter", "prioritizeVerb": "prioritize", "weight": 1}
    return {"extenders": [{"urlPrefix": url, "nodeCacheCapable": by_name, **verbs}]}


def _both_with_extender(*, by_name: bool) -> Mapping[str, Contender]:
    run = partial(_run_extender, by_name=by_name)
    return {KUBE_SCHEDULER: Contender(is_berth=False, prepare=run), BERTH: Contender(prepare=run)}


_BOTH: Final = {KUBE_SCHEDULER: Contender(is_berth=False), BERTH: Contender()}
_LOAD: Final[Object] = {"source": "NodeMetric", "nodeMetricExpirationSeconds": 86400}
_NO_SUMMARY: Final[Object] = {"annotations": {"summary": False}}
_DECLARED: Final = {"declared-rules": Contender(plugins={"Declared": {}})}
_QUOTAS: Final = {BERTH: Contender(), "with-quotas": Contender(plugins={"ElasticQuota": {}})}
_SPECIAL: Final[Mapping[str, Mapping[str, Contender]]] = {
    "plain": {
        **_BOTH,
        CEILING: _Ceiling(),
        "readme-rule": Contender(plugins={"SpotOnlyForBatch": {}}),
        "per-node-plugin": Contender(plugins={"PerNode": {}}),
        "slow-service": Contender(plugins={"SlowService": {}}),
    },
    "services": {**_BOTH, CEILING: _Ceiling(), **_DECLARED},
    "varied": {**_BOTH, **_DECLARED},
    "devices": {**_BOTH, "gpu-packing": Contender(plugins={"GpuPacking": {}})},
    "features": {
        BERTH: Contender(settles=True),
        "reservations": Contender(settles=True, prepare=extras.add_reservations),
        "blocked-gangs": Contender(settles=True, prepare=extras.add_blocked_gangs),
        "load-aware": Contender(settles=True, plugins={"LoadAwareScheduling": _LOAD}),
        "no-summary": Contender(settles=True, own=_NO_SUMMARY),
        "no-records": Contender(settles=True, plugins={"NoRecords": {}}),
    },
    "quotas": _QUOTAS,
    "few-quotas": _QUOTAS,
    "gangs": {**_BOTH, "one-by-one": Contender(without=["Coscheduling"])},
    "extender": _both_with_extender(by_name=True),
    "extender-whole-nodes": _both_with_extender(by_name=False),
}
NAMES: Final = list(dict.fromkeys(name for each in _SPECIAL.values() for name in each))


def contenders(workload: str) -> Mapping[str, Contender]:
    return _SPECIAL.get(workload, _BOTH)
