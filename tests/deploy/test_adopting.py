"""docs/adopting.md: every command in turn, beside kube-scheduler and Kubernetes' controllers."""

import os
import re
import subprocess
import sys
from pathlib import Path

from scheduler.sandbox.binaries import tool
from scheduler.sandbox.manifests import namespace, node
from tests.support import containers
from tests.support.helm import ROOT, allows
from tests.support.waiting import wait_until
from tests.support.webhook import plain_pod, reachable_chart, start_replica, wait_for_admission

DEFAULT = "default-scheduler"
PAGE = (ROOT / "docs/adopting.md").read_text().replace("\\\n", "")
COMMANDS = re.findall(r"^\$ (.*)", PAGE, re.M)
CONTROLLERS = [f"{kind}-controller" for kind in ("deployment", "replicaset", "statefulset", "job")]
LINUX = {"kubernetes.io/os": "linux"}


class Reader:
    """Types the page's commands, in order."""

    def __init__(self, cluster, folder):
        self.left, self._folder = list(COMMANDS), folder
        programs = [Path(sys.executable), tool("helm"), cluster.binary("kubectl")]
        path = os.pathsep.join([*(str(each.parent) for each in programs), os.environ["PATH"]])
        self._env = {"PATH": path, "KUBECONFIG": str(cluster.kubeconfig), "HOME": str(folder)}

    def run(self, words, exit_code=0):
        command = self.left.pop(0).replace("--duration 10m", "--duration 1s")
        assert words in command
        result = subprocess.run(
            command, shell=True, cwd=self._folder, env=self._env, capture_output=True, text=True
        )
        assert result.returncode == exit_code, result.stdout + result.stderr
        return result.stdout


def workload(kind, name, **fields):
    labels = {"app": name}
    template = {"metadata": {"labels": labels}, "spec": plain_pod("shop", **fields)["spec"]}
    spec = {"backoffLimit": 0} if kind == "Job" else {"selector": {"matchLabels": labels}}
    return {
        "apiVersion": "batch/v1" if kind == "Job" else "apps/v1",
        "kind": kind,
        "metadata": {"name": name, "namespace": "shop"},
        "spec": {"template": template, **spec},
    }


def test_from_a_shadow_to_one_namespace_and_back(cluster, tmp_path):
    def wait_for(*expected):
        def found():
            pods = cluster.api.list("/api/v1/namespaces/shop/pods")
            return [
                (
                    re.match("[a-z]+", p["metadata"]["name"])[0],
                    p["spec"]["schedulerName"],
                    p["status"]["phase"],
                )
                for p in pods
            ]

        wait_until(lambda: sorted(found()) == sorted(expected), str(expected))

    def a_pod_of(name):
        selector = f"app.kubernetes.io/name={name}"
        return wait_until(lambda: cluster.api.list(containers.PODS, labelSelector=selector), name)[
            0
        ]

    address = containers.new_address()
    reachable_chart(tmp_path, address)
    reader = Reader(cluster, tmp_path)
    cluster.api.create_all([namespace("shop"), node("a", labels=LINUX)])
    cluster.controller_manager(CONTROLLERS)
    cluster.kube_scheduler()
    with cluster.kubelet():
        large = cluster.api.path(cluster.api.create(plain_pod("shop", "large", cpu=99)))
        wait_until(lambda: cluster.api.get(large)["status"].get("conditions"), "a refusal")
        assert "1 agree" in reader.run("berth shadow")
        cluster.api.delete(large)
        reader.run("helm install")
        wait_until(lambda: allows(cluster, "list", "nodes", "berth-shadow"), "the role to count")
        [shadow] = containers.run(cluster, [a_pod_of("berth-shadow")], tmp_path)
        cluster.api.create(workload("Deployment", "web"))
        wait_for(("web", DEFAULT, "Running"))
        assert (shadow.stop(), "forbidden" in shadow.output()) == (0, False)

        reader.run("helm upgrade")
        reader.run("rollout status")
        scheduler, _ = start_replica(cluster, a_pod_of("berth"), tmp_path, address)
        reader.run("label namespace")
        wait_for_admission(cluster, "shop", "berth")
        reader.run("rollout restart")
        running = ("web", "berth", "Running")
        wait_for(running)
        assert re.search(r"^web-\S+ +berth +a$", reader.run("get pods"), re.M)

        # These wait for a node that comes only once Berth is gone.
        late = {"nodeSelector": {"kubernetes.io/hostname": "b"}}
        job = workload("Job", "report", restartPolicy="Never", **late)
        others = [workload("StatefulSet", "db", **late), plain_pod("shop", "debug", **late)]
        cluster.api.create_all([job, *others])
        wait_for(running, *((name, "berth", "Pending") for name in ("report", "db", "debug")))
        scheduler.kill()
        cluster.api.create(node("b"))

        reader.run("label namespace")
        assert "2 deleted, 1 left" in reader.run("hand-back", exit_code=1)
        reader.run("patch pod")
        reader.run("replace")
        wait_for(running, *((name, DEFAULT, "Running") for name in ("report", "db", "debug")))
    assert "failed" not in cluster.api.get(cluster.api.path(job))["status"]
    assert reader.left == []
