"""The stage of a fault scenario: `berth run` behind a proxy, and a cluster that does not rest."""

import json
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import yaml
from prometheus_client.parser import text_string_to_metric_families

from scheduler.model.errors import ApiError
from scheduler.sandbox import transport
from scheduler.sandbox.manifests import node, pod
from scheduler.sandbox.ports import HOST, Ports
from tests.support import churn
from tests.support.history import History, name_of, sender_of, uid_of
from tests.support.invariants import violations
from tests.support.kubectl import node_of
from tests.support.leases import LONG_LEASE, NAME_LEASES
from tests.support.proxy import Proxy
from tests.support.waiting import wait_until

PATIENCE = 90
BINDS = r"POST .*/binding"
POD_WATCH = r"/pods\?watch=true.*Succeeded"
"""Not the watch of finished pods, whose selector names the other phases."""

_PROBE = Path(__file__).parents[1] / "faults" / "probe.py"


def until(predicate, what):
    return wait_until(predicate, what, PATIENCE)


class Berth:
    """One daemon, and the proxy that is its only way to the API server."""

    def __init__(self, process, proxy, debug_url):
        self.process = process
        self.proxy = proxy
        self._debug_url = debug_url

    def ask(self, route, plugin="Probe"):
        return json.loads(self._get(self._debug_url, f"/apis/v1/plugins/{plugin}/{route}"))

    def metric(self, name):
        families = text_string_to_metric_families(self._get(self.process.url, "/metrics"))
        (value,) = (s.value for family in families for s in family.samples if s.name == name)
        return value

    def answered(self, pattern, status):
        return [seen for seen in self.proxy.seen(pattern) if seen.status == status]

    def holds(self, pod):
        """Wait until the pod waits on Permit, and return its node."""
        return until(lambda: self.ask("waiting").get(uid_of(pod)), f"{name_of(pod)} to wait")

    def sent(self, pod):
        return sender_of(pod) == str(self.process.pid)

    def _get(self, url, path):
        assert self.process.exit_code is None, self.process.failure("has ended")
        with closing(transport.connect(url)) as connection:
            connection.request("GET", path)
            response = connection.getresponse()
            text = response.read().decode()
        assert response.status == 200, text
        return text


class Scene(ExitStack):
    def __init__(self, cluster, folder, seed):
        super().__init__()
        self.seed = seed
        self.cluster = cluster
        self.api = cluster.api
        self.history = History(self.api)
        self.churn = churn.Churn(self.api, self.history, seed)
        self.daemons = []
        self._folder = folder

    def begin(self, **options):
        """Start a daemon and the churn, and return the daemon once it is at work."""
        berth = self.berth(**options)
        self.start_churn()
        return berth

    def start_churn(self):
        self.add_nodes(*churn.NODES)
        self.enter_context(self.history)
        self.enter_context(self.churn)
        self.binds_go_on()

    def berth(self, *, lease=LONG_LEASE, token=None, plugins=()):
        enabled = [{"name": name} for name in ("Probe", *plugins)]
        documents = [
            {
                "apiVersion": "kubescheduler.config.k8s.io/v1",
                "kind": "KubeSchedulerConfiguration",
                "leaderElection": {"leaderElect": True, "resourceNamespace": "default", **lease},
                "podMaxBackoffSeconds": 1,
                "profiles": [{"plugins": {"multiPoint": {"enabled": enabled}}}],
            },
            {
                "apiVersion": "scheduler.berth/v1",
                "kind": "BerthConfiguration",
                "pluginSources": [str(_PROBE)],
            },
        ]
        config = self._folder / f"berth-{len(self.daemons)}.yaml"
        config.write_text(yaml.safe_dump_all(documents))
        return self.run(config, token)

    def run(self, config, token):
        proxy, ports = self.enter_context(Proxy(self.cluster)), Ports()
        self.callback(ports.release)
        kubeconfig = proxy.write_kubeconfig(proxy.kubeconfig, token=token)
        debug = f"{HOST}:{ports.claim()}"
        flags = f"--config={config}", f"--kubeconfig={kubeconfig}", f"--debug-listen={debug}"
        process = self.cluster.berth(None, *flags)
        self.callback(process.kill)
        self.daemons.append(Berth(process, proxy, f"http://{debug}"))
        return self.daemons[-1]

    def fail_over(self, leader, standby, namespace="default"):
        """Kill the leader, and shorten its Leases, which the standby then has to wait out."""
        lease = f"/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases/berth"
        names = self.api.list(NAME_LEASES)
        leases = [lease, *(f"{NAME_LEASES}/{name_of(each)}" for each in names)]
        assert standby.proxy.seen(r"^(?!GET)") == []
        leader.process.kill()
        holder = self.api.get(lease)["spec"]["holderIdentity"]
        shorten = [
            {"op": "test", "path": "/spec/holderIdentity", "value": holder},
            {"op": "replace", "path": "/spec/leaseDurationSeconds", "value": 1},
        ]

        def has_taken_over():
            for each in leases:
                with suppress(ApiError):  # again and again, since a renewal may land late
                    self.api.patch(each, shorten, "application/json-patch+json")
            return standby.metric("berth_leader")

        until(has_taken_over, "the standby to lead")

    def add_nodes(self, *nodes):
        self.history.nodes |= {name_of(each): each for each in nodes}
        self.api.create_all(nodes)

    def add_pool(self, pool, nodes=1, **options):
        """Nodes of one CPU, `pool-0` and so on, that the churn keeps off."""
        options = {"cpu": 1, "labels": {"pool": pool}} | options
        self.add_nodes(*(node(f"{pool}-{number}", **options) for number in range(nodes)))

    def add_pod(self, name, pool, **options):
        """By default it fills a node of that pool."""
        return self.api.create(pod(name, nodeSelector={"pool": pool}, **{"cpu": 1} | options))

    def bound(self, name):
        return until(lambda: node_of(self.cluster, name), f"pod {name} to be bound")

    def binds_go_on(self, count=5):
        goal = len(self.history.binds) + count
        until(lambda: len(self.history.binds) >= goal, f"{count} more binds")

    def settle(self, berth):
        """End the churn, and wait for the invariants to hold. Returns every overcommit so far."""
        self.binds_go_on()
        self.churn.stop()
        found = []

        def all_is_well():
            found[:] = self.violations(berth)
            return not found

        try:
            until(all_is_well, "the invariants to hold")
        except AssertionError as error:
            error.add_note("\n".join(found))
            raise
        self.history.catch_up()
        for each in self.daemons:
            assert "Traceback" not in each.process.output()
        return self.history.overcommits

    def check(self, berth):
        """All the invariants, where no race can excuse an overcommit."""
        assert self.settle(berth) == []
        assert berth.metric("berth_overcommits_total") == 0

    def check_races(self, berth):
        """All the invariants, but a race may overcommit a node if `berth` counts it."""
        overcommits = self.settle(berth)
        assert [each for each in overcommits if not each.is_a_race] == []
        assert berth.metric("berth_overcommits_total") == len(overcommits)
        return overcommits

    def violations(self, berth):
        return violations(self.api, berth.ask("state"))
