"""The real helm and kubectl, on the chart and the plain manifests."""

import json
import subprocess
from pathlib import Path

import yaml

from scheduler.sandbox.binaries import DEFAULT_VERSION, tool
from scheduler.sandbox.manifests import namespace

ROOT = Path(__file__).parents[2]
CHART = ROOT / "charts/berth"
NAMESPACE = "berth-system"


class HelmError(Exception):
    pass


def helm(*args, values=None, cluster=None):
    """Without a cluster it gets an empty kubeconfig, so that it can never reach the user's own."""
    kubeconfig = cluster.kubeconfig if cluster else "/dev/null"
    command = [tool("helm"), *args, f"--namespace={NAMESPACE}", f"--kubeconfig={kubeconfig}"]
    if values is not None:
        command.append("--values=-")
    text = json.dumps(values, ensure_ascii=False)  # Helm reads YAML, which has no surrogates
    result = subprocess.run(command, input=text, capture_output=True, text=True)
    if result.returncode:
        raise HelmError(result.stderr)
    return result.stdout


def kubectl(cluster, *args, text=None):
    command = [cluster.binary("kubectl"), f"--kubeconfig={cluster.kubeconfig}", *args]
    command.append(f"--cache-dir={cluster.directory}/kubectl")
    subprocess.run(command, input=text, text=True, check=True)


def render(values=None, release="berth"):
    """The release's objects by kind and name."""
    text = helm("template", release, CHART, f"--kube-version={DEFAULT_VERSION}", values=values)
    return {(each["kind"], each["metadata"]["name"]): each for each in yaml.safe_load_all(text)}


def allows(cluster, verb, resource, account="berth", **attributes):
    """Whether the release's ServiceAccount has this right."""
    wish = {"verb": verb, "resource": resource, "namespace": NAMESPACE, **attributes}
    review = {"user": f"system:serviceaccount:{NAMESPACE}:{account}", "resourceAttributes": wish}
    path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
    return cluster.api.request("POST", path, {"spec": review})["status"]["allowed"]


def install(cluster, values=None, release="berth", chart=CHART):
    """Installs or upgrades, in a namespace that admits only `restricted` pods."""
    if not cluster.api.list("/api/v1/namespaces", fieldSelector=f"metadata.name={NAMESPACE}"):
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        cluster.api.create(namespace(NAMESPACE, labels=labels))
    return helm("upgrade", "--install", release, chart, values=values, cluster=cluster)
