"""Runs a pod of the chart as a kubelet would, but with no container around it.

A folder stands in for its file system, and a loopback address of its own for its network.
"""

import random
import sys
from urllib.parse import urlsplit

from scheduler.model.formats import STRATEGIC_MERGE_PATCH
from scheduler.sandbox import transport
from tests.support.helm import NAMESPACE

PODS = f"/api/v1/namespaces/{NAMESPACE}/pods"

_ENTRY_POINT = """
from scheduler.cli import main
from scheduler.kube import sources

sources.SERVICE_ACCOUNT = {root!r} / sources.SERVICE_ACCOUNT.relative_to("/")
main(prog_name="berth")
"""


def create_pod(cluster, deployment, name):
    """A pod from an installed Deployment's template, as its ReplicaSet would make it."""
    path = f"/apis/apps/v1/namespaces/{NAMESPACE}/deployments/{deployment}"
    template = cluster.api.get(path)["spec"]["template"]
    metadata = template["metadata"] | {"name": name}
    return cluster.api.request("POST", PODS, template | {"metadata": metadata})


def start(cluster, pod, folder):
    """Starts its container. `wait_ready` must follow."""
    name, [container] = pod["metadata"]["name"], pod["spec"]["containers"]
    root = folder / name
    address = "127.{}.{}.{}".format(*random.SystemRandom().sample(range(1, 255), 3))
    volumes = {volume["name"]: volume for volume in pod["spec"]["volumes"]}
    for mount in container["volumeMounts"]:
        _mount(root, mount["mountPath"], _files(cluster, volumes[mount["name"]]))
    token = cluster.service_account_token(NAMESPACE, pod["spec"]["serviceAccountName"])
    account = {"token": token, "ca.crt": cluster.ca_file.read_text(), "namespace": NAMESPACE}
    _mount(root, "/var/run/secrets/kubernetes.io/serviceaccount", account)

    server = urlsplit(cluster.url)
    env = {"KUBERNETES_SERVICE_HOST": server.hostname, "KUBERNETES_SERVICE_PORT": str(server.port)}
    env |= {"KUBECONFIG": "", "HOSTNAME": name}
    env |= {variable["name"]: _value(variable, pod) for variable in container["env"]}
    moves = {"=/": f"={root}/", "=:": f"={address}:", "=127.0.0.1:": f"={address}:"}
    args = container["args"]
    for old, new in moves.items():
        args = [arg.replace(old, new) for arg in args]
    script = _ENTRY_POINT.format(root=str(root))
    process = cluster.run(name, [sys.executable, "-c", script, *args], env)
    process.url = f"http://{address}:{container['ports'][0]['containerPort']}"
    return process


def wait_ready(cluster, pod, process):
    """Waits until it passes each of its probes, and reports so in its status."""
    [container] = pod["spec"]["containers"]
    probes = [container[f"{kind}Probe"]["httpGet"] for kind in ("startup", "liveness", "readiness")]
    assert {probe["port"] for probe in probes} == {container["ports"][0]["name"]}
    process.wait_ready(
        lambda _: all(transport.probe(process.url, p["path"]) == 200 for p in probes)
    )
    address = urlsplit(process.url).hostname
    status = {"phase": "Running", "podIP": address, "podIPs": [{"ip": address}]}
    status["conditions"] = [{"type": "Ready", "status": "True"}]
    path = f"{PODS}/{pod['metadata']['name']}/status"
    cluster.api.patch(path, {"status": status}, STRATEGIC_MERGE_PATCH)
    return process


def run(cluster, pods, folder):
    """The pods' processes, once all are ready."""
    processes = [start(cluster, pod, folder) for pod in pods]
    return [wait_ready(cluster, *pair) for pair in zip(pods, processes, strict=True)]


def _files(cluster, volume):
    if "emptyDir" in volume:
        return {}
    path = f"/api/v1/namespaces/{NAMESPACE}/configmaps/{volume['configMap']['name']}"
    return cluster.api.get(path)["data"]


def _mount(root, path, files):
    """In the kubelet's layout, where each file is a link into a hidden folder."""
    folder = root / path.removeprefix("/")
    (folder / "..1").mkdir(parents=True)
    (folder / "..data").symlink_to("..1")
    for name, text in files.items():
        (folder / "..1" / name).write_text(text)
        (folder / name).symlink_to(f"..data/{name}")


def _value(variable, pod):
    if "value" in variable:
        return variable["value"]
    section, field = variable["valueFrom"]["fieldRef"]["fieldPath"].split(".")
    return pod[section][field]
