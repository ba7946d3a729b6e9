"""The chart's webhook, where the sandbox's API server can call it."""

import base64
import re
import shutil

from scheduler.sandbox.manifests import pod
from scheduler.sandbox.ports import Ports
from tests.support import containers
from tests.support.helm import CHART, NAMESPACE
from tests.support.waiting import wait_until

SECRET = f"/api/v1/namespaces/{NAMESPACE}/secrets/berth-webhook"
OPTED_IN = {"scheduler.berth/scheduler-name": "berth"}


def reachable_chart(folder, address):
    """A copy whose webhook Service leads to `address`, since nothing here routes a cluster IP."""
    chart = shutil.copytree(CHART, folder / "charts/berth")
    ports = Ports()
    port = ports.claim()
    ports.release()
    for name, old, new in [
        (
            "templates/webhook.yaml",
            "^spec:$",
            f"spec:\n  type: ExternalName\n  externalName: {address}",
        ),
        ("values.yaml", "^  port: 10250$", f"  port: {port}"),
    ]:
        text, count = re.subn(old, new, (chart / name).read_text(), flags=re.M)
        assert count == 1
        (chart / name).write_text(text)
    return chart


def mount_certificate(cluster, replica, folder):
    """Writes the pod's Secret volume as it now is, and returns where."""
    [mount] = replica["spec"]["containers"][1]["volumeMounts"]
    [volume] = [
        each["secret"] for each in replica["spec"]["volumes"] if each["name"] == mount["name"]
    ]
    data = cluster.api.get(f"/api/v1/namespaces/{NAMESPACE}/secrets/{volume['secretName']}")["data"]
    target = folder / replica["metadata"]["name"] / mount["mountPath"].lstrip("/")
    target.mkdir(parents=True, exist_ok=True)
    for item in volume["items"]:
        (target / item["path"]).write_bytes(base64.b64decode(data[item["key"]]))
    return target


def start_replica(cluster, replica, folder, address):
    """The processes of both containers, once the webhook listens."""
    mount_certificate(cluster, replica, folder)
    scheduler = containers.start(cluster, replica, folder, address)
    root = folder / replica["metadata"]["name"]
    webhook = containers.start_container(cluster, replica, 1, root, address, {})
    containers.wait_ready(cluster, replica, scheduler)
    webhook.wait_ready(lambda _: "serving the webhook" in webhook.output())
    return scheduler, webhook


def admitted(cluster, manifest):
    """The scheduler name that the pod would get."""
    path = cluster.api.path(manifest).rpartition("/")[0]
    return cluster.api.request("POST", path, manifest, dryRun="All")["spec"]["schedulerName"]


def plain_pod(namespace, name="plain", **fields):
    return pod(name, namespace=namespace, **{"scheduler_name": ""} | fields)


def wait_for_admission(cluster, namespace, scheduler):
    def is_given():
        return admitted(cluster, plain_pod(namespace)) == scheduler

    wait_until(is_given, f"new pods in {namespace} to go to {scheduler}")
