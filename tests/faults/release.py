"""The chart, installed with everything on, and its programs, each with its own role's rights."""

from pathlib import Path
from urllib.parse import urlsplit

from benchmarks.shadow import start_shadow
from tests.faults.unhurried import LONGER_THAN_ANY_TEST
from tests.support import containers, helm, webhook
from tests.support.everything import FPGA, PROFILES, profiles
from tests.support.leases import LONG_LEASE
from tests.support.proxy import Proxy
from tests.support.scene import until

PLUGINS = [Path(__file__).with_name(name) for name in ("probe.py", "margin.py", "unhurried.py")]
SHADOW = "berth-shadow"


class Release:
    def __init__(self, scene, extender, folder):
        self._scene, self._cluster, self._folder = scene, scene.cluster, folder
        self._address = containers.new_address()
        values = {
            "plugins": {each.name: each.read_text() for each in PLUGINS},
            "berthConfig": {"transformers": [{"name": "Margin"}]},
            "config": {
                "profiles": profiles("Probe", "Unhurried", repairHoldSeconds=LONGER_THAN_ANY_TEST),
                "extenders": [extender.config(managedResources=[{"name": FPGA}])],
                "leaderElection": LONG_LEASE,
                "podMaxBackoffSeconds": 1,
            },
            **{
                key: {"enabled": True}
                for key in ("elasticQuota", "gpuPacking", "webhook", "shadow")
            },
        }
        helm.install(self._cluster, values, chart=webhook.reachable_chart(folder, self._address))
        self._wait_for_right("berth", "pods")
        self._wait_for_right("berth", "leases", name="berth", group="coordination.k8s.io")
        self._wait_for_right(SHADOW, "pods")
        self.tokens = {
            name: self._cluster.service_account_token(helm.NAMESPACE, name)
            for name in ("berth", SHADOW)
        }
        self._config = self._write_config("berth")

    def start_replica(self):
        return self._scene.run(self._config, self.tokens["berth"])

    def start_webhook(self, beside):
        """The Service leads to this replica's webhook alone."""
        replica = self._template("berth") | {"metadata": {"name": "webhook"}}
        replica["spec"]["containers"][1]["args"] += [
            "--while-ready",
            urlsplit(beside.process.url).netloc,
        ]
        webhook.mount_certificate(self._cluster, replica, self._folder)
        root = self._folder / "webhook"
        return containers.start_container(self._cluster, replica, 1, root, self._address, {})

    def start_shadow(self):
        """Returns its process, and the proxy that is its only way to the API server."""
        proxy = self._scene.enter_context(Proxy(self._cluster))
        kubeconfig = proxy.write_kubeconfig(proxy.kubeconfig, token=self.tokens[SHADOW])
        flags = [f"--scheduler={name}" for name in PROFILES]
        flags += f"--config={self._write_config(SHADOW)}", f"--kubeconfig={kubeconfig}"
        return start_shadow(self._cluster, *flags), proxy

    def _wait_for_right(self, account, resource, **attributes):
        until(
            lambda: helm.allows(self._cluster, "watch", resource, account, **attributes),
            f"the roles of {account} to count",
        )

    def _template(self, deployment):
        path = f"/apis/apps/v1/namespaces/{helm.NAMESPACE}/deployments/{deployment}"
        return self._cluster.api.get(path)["spec"]["template"]

    def _write_config(self, deployment):
        (folder := self._folder / deployment).mkdir()
        for name, text in containers.files(self._template(deployment)).items():
            (folder / name).write_text(text)
        return folder / "berth.yaml"
