"""Makes a release's samples of stored data: `python -m tests.upgrade.record FOLDER`.

The chart's pod runs on a real control plane until it has written each format once. `berth snapshot`
then writes snapshot.json, and records.json gets the objects that a snapshot cuts down or omits.
"""

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from scheduler.sandbox import DEVICE_GATES, Sandbox
from scheduler.sandbox.manifests import definition, namespace, node, pod, priority_class
from tests.plugins.reservation.bookings import owner, reservation, reusable
from tests.support import containers, devices, dialects, gangs, quotas
from tests.support.commands import berth
from tests.support.extender import ExtenderServer, keeping, offered
from tests.support.helm import NAMESPACE, allows, install
from tests.support.kubectl import PODS
from tests.support.leases import NAME_LEASES
from tests.support.waiting import wait_until

FULL = {"scheduler.berth/explain": "full"}
FPGA = "example.com/fpga"
PLUGIN = """
from scheduler.sdk import Plugin, Transformed, Wait


class Sample(Plugin):
    def before_pre_filter(self, cycle):
        if cycle.pod.name == "recorded":
            cycle.results["example.com/short"] = "kept"
            cycle.results["not a key"] = "omitted"
            view = cycle.view.overlay()
            view.withhold("cpu", view.nodes.allocatable("cpu") // 10)
            return Transformed(view=view)

    def permit(self, cycle, node):
        return Wait(600) if cycle.pod.name == "waiter" else None
"""


def values(extender):
    profile = {"plugins": {"multiPoint": {"enabled": [{"name": "Sample"}]}}}
    managed = [{"name": FPGA, "ignoredByScheduler": True}]
    return {
        "plugins": {"sample.py": PLUGIN},
        "config": {"profiles": [profile], "extenders": [extender.config(managedResources=managed)]},
        "elasticQuota": {"enabled": True},
        "loadAware": {"enabled": True, "args": {"usageThresholds": {"cpu": 0, "memory": 0}}},
    }


def on(node_name):
    return {"nodeSelector": {"kubernetes.io/hostname": node_name}}


class Stage:
    def __init__(self, api):
        self.api = api

    def wait(self, manifest, text):
        path = self.api.path(manifest)
        wait_until(lambda: text in json.dumps(self.api.get(path)), f"{text} in {path}", 60)

    def add(self, manifest, text):
        self.api.create(manifest)
        self.wait(manifest, text)

    def set_phase(self, manifest, phase):
        self.api.patch(f"{self.api.path(manifest)}/status", {"status": {"phase": phase}})

    def run(self, *pods):
        for each in self.api.create_all(pods):
            self.wait(each, '"nodeName"')
            self.set_phase(each, "Running")

    def gangs(self):
        (volcano,), workers = dialects.volcano("volcano", 1, **on("a"))
        groups = [gangs.group("train", 1), gangs.group("serve", 1, gangs.KOORDINATOR), volcano]
        lost, survivor = gangs.members("broken", 2, cpu=2, **on("b"))
        self.api.create_all([*groups, gangs.group("broken", 2)])
        self.run(*gangs.members("train", 1, **on("a")), *workers, lost, survivor)
        self.run(*gangs.members("serve", 1, gangs.KOORDINATOR, **on("a")))
        for each in groups:
            self.wait(each, '"phase": "Running"')
        self.set_phase(lost, "Failed")
        self.wait(gangs.group("broken", 2), '"failed": 1')

    def reservations(self):
        shared, used = reusable("shared", cpu=2, on="a"), reservation("used", cpu=1, on="a")
        displaced = reservation("displaced", cpu=1, on="c")
        for each in shared, used, displaced:
            self.add(each, '"phase": "Available"')
        self.add(reservation("large", cpu=64), '"phase": "Pending"')
        self.run(owner("owner", cpu=1, affinity={"name": "shared"}))
        self.run(owner("user", cpu=1, affinity={"name": "used"}))
        self.api.patch("/api/v1/nodes/c", {"spec": {"unschedulable": True}})
        self.wait(shared, "currentOwners")
        self.wait(used, '"phase": "Succeeded"')
        self.wait(displaced, '"phase": "Waiting"')

    def quotas(self):
        for name, dialect in ("ml", quotas.KOORDINATOR), ("web", quotas.PLUGINS):
            quota = quotas.quota(name, {"cpu": 1}, {"cpu": 1}, dialect=dialect)
            self.api.create(namespace(name))
            self.api.create(quota)
            self.run(pod(name, namespace=name, cpu=1, **on("a")))
            self.wait(quota, '"used": {"cpu": "1"')
        self.add(pod("greedy", namespace="ml", cpu=1, annotations=FULL), "result-history")

    def devices(self):
        gpus = [devices.shared_gpu(0), devices.mig(1, "4g.40gb", 0, 4)]
        pool = devices.resource_slice("a", gpus, sharedCounters=[devices.counter_set(1)])
        extended = devices.device_class("mig", extendedResourceName="nvidia.com/mig")
        half = devices.claim("half", devices.wanted(memory="40Gi"))
        half["metadata"] |= devices.PROTECTED
        self.api.create_all([pool, devices.device_class(), extended, half])
        self.run(devices.using("half", annotations=FULL))
        self.run(pod("extended", resources={"nvidia.com/mig": 1}))
        self.wait(pod("half"), "result-history")

    def nominations(self):
        self.api.create(priority_class("high", 1))
        self.run(pod("victim", cpu=4, **on("d")))
        self.add(pod("urgent", cpu=4, priorityClassName="high", **on("d")), "nominatedNodeName")
        self.wait(pod("victim"), "deletionTimestamp")
        self.add(pod("waiter", cpu=1, **on("a")), "scheduler.berth/waits-on")

    def records(self):
        self.add(pod("recorded", resources={FPGA: 1}, annotations=FULL), "result-history")


def left_out_of_a_snapshot(api):
    in_release = f"/namespaces/{NAMESPACE}"
    paths = [
        *(f"{PODS}/{name}" for name in ("recorded", "half", "waiter")),
        "/api/v1/namespaces/ml/pods/greedy",
        f"{NAME_LEASES}/berth.berth",
        f"/apis/coordination.k8s.io/v1{in_release}/leases/berth",
        f"/api/v1{in_release}/configmaps/berth-explain",
    ]
    for each in map(api.get, paths):
        del each["metadata"]["managedFields"]
        yield each


def record(folder):
    extender = ExtenderServer(filter=lambda request: keeping(request, offered(request)))
    with Sandbox(DEVICE_GATES) as cluster, extender, TemporaryDirectory() as scratch:
        api, stage = cluster.api, Stage(cluster.api)
        api.create_all([node("a", cpu=16), *map(node, "bcd")])
        api.create(definition(dialects.VOLCANO, "PodGroup"))
        install(cluster, values(extender))
        wait_until(lambda: allows(cluster, "list", "nodes"), "the role to count")
        containers.run(cluster, [containers.create_pod(cluster, "berth", "berth")], Path(scratch))
        api.delete(f"{containers.PODS}/berth")  # its process goes on, and the sample is smaller
        stage.records()
        stage.gangs()
        stage.reservations()
        stage.quotas()
        stage.devices()
        stage.nominations()

        folder.mkdir(parents=True)
        config = Path(scratch, "berth/etc/berth/berth.yaml")
        flags = f"--kubeconfig={cluster.kubeconfig}", f"--config={config}"
        result = berth("snapshot", folder / "snapshot.json", *flags)
        assert result.exit_code == 0, result.output
        lines = ",\n".join(map(json.dumps, left_out_of_a_snapshot(api)))
        (folder / "records.json").write_text(f"[\n{lines}\n]\n")


if __name__ == "__main__":
    record(Path(sys.argv[1]))
