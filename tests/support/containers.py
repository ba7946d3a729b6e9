"""Runs a pod of the chart as a kubelet would, but with no container around it.

A folder stands in for its file system, and a loopback address of its own for its network. Its user
has no passwd entry, its environment is the pod's alone, and it can write to no file system.
"""

import random
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from urllib.parse import urlsplit

from scheduler.model.formats import STRATEGIC_MERGE_PATCH
from scheduler.sandbox import transport
from tests.support.helm import NAMESPACE, ROOT

PODS = f"/api/v1/namespaces/{NAMESPACE}/pods"
IMAGE_USER = int(re.findall(r"^USER (\d+)", (ROOT / "Dockerfile").read_text(), re.M)[-1])

# Mounts that cannot be changed, such as parts of /proc, stay as they are.
_READ_ONLY = """
findmnt --list --noheadings --output TARGET | while read -r target; do
    mount -o remount,bind,ro "$target" 2>/dev/null
done
exec setpriv --inh-caps=-all --ambient-caps=-all env -i "$@"
"""

_ENTRY_POINT = """
from scheduler.cli import main
from scheduler.kube.auth import sources

sources.SERVICE_ACCOUNT = {root!r} / sources.SERVICE_ACCOUNT.relative_to("/")
main(prog_name="berth")
"""


def create_pod(cluster, deployment, name):
    """A pod from an installed Deployment's template, as its ReplicaSet would make it."""
    path = f"/apis/apps/v1/namespaces/{NAMESPACE}/deployments/{deployment}"
    template = cluster.api.get(path)["spec"]["template"]
    metadata = template["metadata"] | {"name": name}
    return cluster.api.request("POST", PODS, template | {"metadata": metadata})


def new_address():
    return "127.{}.{}.{}".format(*random.SystemRandom().sample(range(1, 255), 3))


def start(cluster, pod, folder, address=None, entry_point=_ENTRY_POINT):
    """Starts its first container. `wait_ready` must follow."""
    root = folder / pod["metadata"]["name"]
    _write(root / "etc/berth", files(pod, cluster))
    token = cluster.service_account_token(NAMESPACE, pod["spec"]["serviceAccountName"])
    account = {"token": token, "ca.crt": cluster.ca_file.read_text(), "namespace": NAMESPACE}
    _write(root / "var/run/secrets/kubernetes.io/serviceaccount", account)

    server = urlsplit(cluster.url)
    env = {"KUBERNETES_SERVICE_HOST": server.hostname, "KUBERNETES_SERVICE_PORT": str(server.port)}
    return start_container(cluster, pod, 0, root, address or new_address(), env, entry_point)


def start_container(cluster, pod, index, root, address, env, entry_point=_ENTRY_POINT):
    name, container = pod["metadata"]["name"], pod["spec"]["containers"][index]
    env = env | _environment(container, pod)
    moves = {"=/": f"={root}/", "=:": f"={address}:", "=127.0.0.1:": f"={address}:"}
    args = container["args"]
    for old, new in moves.items():
        args = [arg.replace(old, new) for arg in args]
    script = entry_point.format(root=str(root))
    user = pod["spec"]["securityContext"].get("runAsUser", IMAGE_USER)
    process = cluster.run(name, confined([sys.executable, "-c", script, *args], user, env))
    process.url = f"http://{address}:{container['ports'][0]['containerPort']}"
    return process


def wait_ready(cluster, pod, process):
    """Waits until it passes each of its probes, and reports so in its status."""
    container = pod["spec"]["containers"][0]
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


def confined(command, user, env):
    """The command line that runs `command` as this user, in namespaces that anyone may create."""
    unshare = ["unshare", f"--map-user={user}", f"--map-group={user}", "--mount", "--keep-caps"]
    variables = [f"{name}={value}" for name, value in env.items()]
    return [*unshare, "sh", "-c", _READ_ONLY, "sh", *variables, *command]


def files(pod, cluster=None):
    """What Berth finds in /etc/berth if this pod, or a pod of this template, starts now."""
    container = pod["spec"]["containers"][0]
    [mount] = [each for each in container["volumeMounts"] if each["mountPath"] == "/etc/berth"]
    [volume] = [each for each in pod["spec"]["volumes"] if each["name"] == mount["name"]]
    if "configMap" in volume:
        path = f"/api/v1/namespaces/{NAMESPACE}/configmaps/{volume['configMap']['name']}"
        return cluster.api.get(path)["data"]
    [init] = pod["spec"]["initContainers"]
    [target] = [each["mountPath"] for each in init["volumeMounts"] if each["name"] == mount["name"]]
    with tempfile.TemporaryDirectory() as folder:
        places = {"python": sys.executable, target: folder}
        command = [places.get(word) or _expanded(word) for word in init["command"]]
        for _ in range(2):  # as after a restart of the node
            subprocess.run(command, env=_environment(init, pod), check=True)
        return {each.name: each.read_bytes().decode() for each in Path(folder).iterdir()}


def _write(folder, texts):
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in texts.items():
        (folder / name).write_text(text)


def _environment(container, pod):
    return {variable["name"]: _value(variable, pod) for variable in container.get("env", ())}


def _value(variable, pod):
    if "valueFrom" not in variable:
        return _expanded(variable.get("value", ""))
    section, field = variable["valueFrom"]["fieldRef"]["fieldPath"].split(".")
    return pod[section][field]


def _expanded(text):
    """The kubelet turns $$ into $, and $(NAME) into a variable's value."""
    return re.sub(r"\$\$|\$\(\w+\)", lambda found: "$" if found[0] == "$$" else "EXPANDED", text)
