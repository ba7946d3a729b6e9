"""Every feature at once: the configuration, and an in-memory cluster that has it."""

import json

from scheduler.offline.run import OfflineRun
from scheduler.offline.store import Key
from scheduler.sdk import ApiError, format_time
from scheduler.sdk.testing import Cluster, pod
from tests.faults.margin import Margin
from tests.plugins.load_aware.loads import NOW
from tests.plugins.volumes import storage
from tests.support.extender import keeping, offered
from tests.support.harness import configuration

PROFILES = ["berth", "batch"]
FPGA = "example.com/fpga"
"""The extender hears of the pods that request it."""


def profiles(*plugins, **gang_args):
    enabled = [{"name": name} for name in ("LoadAwareScheduling", *plugins)]
    args = {"source": "NodeMetric", "nodeMetricExpirationSeconds": 10**6}
    # Most scenes fill their nodes and give no reports, which is not meant as an outage.
    args["enableScheduleWhenNodeMetricsExpired"] = True
    both = {
        "plugins": {"multiPoint": {"enabled": enabled}},
        "pluginConfig": [
            {"name": "LoadAwareScheduling", "args": args},
            {"name": "Coscheduling", "args": gang_args},
        ],
    }
    return [{"schedulerName": name, **both} for name in PROFILES]


def licensed(request):
    """The extender's filter, which refuses each node whose name ends in 0."""
    refused = {name: "no licence" for name in offered(request) if name.endswith("0")}
    return keeping(request, set(offered(request)) - refused.keys(), FailedNodes=refused)


def binding_of(volume):
    """The volume controller's part: the claim that a volume was chosen for, and a patch to it."""
    done = {"volumeName": volume["metadata"]["name"]}
    patch = {"metadata": {"annotations": storage.BOUND}, "spec": done}
    return storage.claim(volume["spec"]["claimRef"]["name"]), patch


class Everything(Cluster):
    """A victim stays until it is deleted, and the bind of a pod named in `refused` fails."""

    def __init__(self, *manifests):
        extender = {
            "urlPrefix": "http://127.0.0.1",  # `post` answers in its stead
            "filterVerb": "filter",
            "managedResources": [{"name": FPGA}],
        }
        parsed = configuration(profiles=profiles(), transformers=[Margin], extenders=[extender])
        self._run = OfflineRun(parsed.settings, epoch=NOW)
        self.refused = set()
        writer = self._run.writer
        self._bind, writer.bind = writer.bind, self._bind_unless_refused
        self._request, writer.request = writer.request, self._request_with_grace
        for manifest in manifests:
            self._run.store.put(manifest)

    def restart(self):
        self._run.start(extenders=self)
        self.advance(0)
        self._background = self._run.loop.create_task(self._run.scheduler.run_background())
        self.advance(0)

    def all(self, kind):
        return [each for key, each in self._run.store.objects.items() if key.kind == kind]

    def victims(self):
        leaving = (each for each in self.all("Pod") if "deletionTimestamp" in each["metadata"])
        return sorted(each["metadata"]["name"] for each in leaving)

    def let_victims_go(self):
        self.delete(*map(pod, self.victims()))

    def bind_claims(self):
        for volume in self.all("PersistentVolume"):
            if "claimRef" in volume["spec"]:
                claim, patch = binding_of(volume)
                if "volumeName" not in self.get(claim)["spec"]:
                    self.patch(claim, patch)

    async def post(self, extender, verb, body):
        return json.dumps(licensed(json.loads(body))).encode()

    async def _bind_unless_refused(self, pod, node_name, annotations):
        if pod.name in self.refused:
            raise ApiError("refused", 403)
        await self._bind(pod, node_name, annotations)

    async def _request_with_grace(self, method, path, body=None, **options):
        if method != "DELETE" or "/pods/" not in path:
            return await self._request(method, path, body, **options)
        leaving = {"metadata": {"deletionTimestamp": format_time(self.now + 3600)}}
        self._run.store.patch(Key.of(pod(path.rpartition("/")[2])), leaving)
        return b"{}"
