"""Installing, upgrading and removing, on a real API server."""

import json
import subprocess

import pytest
import yaml

from scheduler.model.errors import ApiError
from scheduler.sandbox.manifests import definition, node
from tests.support import containers
from tests.support.helm import (
    CHART,
    NAMESPACE,
    ROOT,
    HelmError,
    helm,
    install,
    render,
)
from tests.support.kubectl import PODS
from tests.support.waiting import wait_until

DEFINITIONS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
SHIPPED = {
    yaml.safe_load(f.read_text())["metadata"]["name"] for f in CHART.glob("definitions/*.yaml")
}
RESERVATIONS = definition("scheduling.koordinator.sh/v1alpha1", "Reservation", "Cluster")
GROUP = {
    "apiVersion": "scheduling.x-k8s.io/v1alpha1",
    "kind": "PodGroup",
    "metadata": {"name": "training"},
    "spec": {"minMember": 2},
}
PEERS = [{"namespaceSelector": {"matchLabels": {"team": "monitoring"}}}]
EVERYTHING = {
    "image": {"repository": "example.com/berth", "digest": "sha256:" + "0" * 64},
    "imagePullSecrets": [{"name": "pull"}],
    "serviceAccount": {"annotations": {"team": "sre"}},
    "podLabels": {"team": "sre"},
    "podAnnotations": {"team": "sre"},
    "tolerations": [{"operator": "Exists"}],
    "affinity": {"podAntiAffinity": {}},
    "extraEnv": [{"name": "TZ", "value": "UTC"}],
    "extraVolumes": [{"name": "token", "secret": {"secretName": "prometheus"}}],
    "extraVolumeMounts": [{"name": "token", "mountPath": "/var/run/prometheus"}],
    "serviceMonitor": {"enabled": True, "labels": {"team": "sre"}},
    "alerts": {"enabled": True, "labels": {"team": "sre"}},
    "dashboard": {"enabled": True},
    "networkPolicy": {"enabled": True, "from": PEERS, "egress": [{"ports": [{"port": 443}]}]},
}


def definitions(cluster):
    return {each["metadata"]["name"]: each for each in cluster.api.list(DEFINITIONS)}


def kubectl(cluster, *args):
    command = [cluster.binary("kubectl"), f"--kubeconfig={cluster.kubeconfig}", *args]
    subprocess.run([*command, f"--cache-dir={cluster.directory}/kubectl"], check=True)


def test_every_option_is_accepted_and_uninstalling_leaves_only_definitions_and_users_objects(
    cluster,
):
    for kind in ("ServiceMonitor", "PrometheusRule"):
        cluster.api.create(definition("monitoring.coreos.com/v1", kind))
    assert "schedulerName: berth" in install(cluster, EVERYTHING)
    objects = [cluster.api.path(each) for each in render(EVERYTHING).values()]
    assert all(map(cluster.api.get, objects))
    pod = containers.create_pod(cluster, "berth", "berth-0")
    assert pod["spec"]["containers"][0]["image"] == "example.com/berth@sha256:" + "0" * 64
    assert pod["spec"]["priority"] == 1_000_000_000
    cluster.api.create(GROUP)

    install(cluster, {"securityContext": {"allowPrivilegeEscalation": True}})
    with pytest.raises(ApiError, match='violates PodSecurity "restricted'):
        containers.create_pod(cluster, "berth", "berth-1")
    helm("rollback", "berth", cluster=cluster)
    helm("uninstall", "berth", cluster=cluster)

    for path in objects:
        with pytest.raises(ApiError, match="404"):
            cluster.api.get(path)
    assert definitions(cluster).keys() >= SHIPPED
    assert cluster.api.get(cluster.api.path(GROUP))["spec"]["minMember"] == 2


def test_a_definition_that_is_there_is_left_alone_by_two_releases(cluster):
    cluster.api.create(RESERVATIONS)
    name = RESERVATIONS["metadata"]["name"]
    foreign = definitions(cluster)[name]
    install(cluster, {"crds": {"install": False}})
    assert definitions(cluster).keys() == {name}

    install(cluster)
    install(cluster, release="batch")
    helm("uninstall", "berth", cluster=cluster)
    install(cluster, {"replicas": 3}, release="batch")

    found = definitions(cluster)
    assert found.keys() == SHIPPED
    assert {each["metadata"]["generation"] for each in found.values()} == {1}
    assert found[name] == foreign


def test_the_most_awkward_names_that_helm_takes_give_valid_objects(cluster):
    for release in "1.berth", "0" * 53:
        notes = install(cluster, {"crds": {"install": False}}, release)
        assert f"deployment/berth-{release}" in notes


def test_a_chart_that_comes_later_can_take_a_definition_over(cluster, tmp_path):
    (tmp_path / "templates").mkdir()
    (tmp_path / "Chart.yaml").write_text("{apiVersion: v2, name: other, version: 1.0.0}")
    (tmp_path / "templates/definition.yaml").write_text(json.dumps(RESERVATIONS))
    install(cluster)
    with pytest.raises(HelmError, match="cannot be imported"):
        helm("install", "other", tmp_path, cluster=cluster)
    helm("install", "other", tmp_path, "--take-ownership", cluster=cluster)

    install(cluster, {"replicas": 3})
    helm("uninstall", "berth", cluster=cluster)

    [version] = cluster.api.get(cluster.api.path(RESERVATIONS))["spec"]["versions"]
    assert version["schema"] == RESERVATIONS["spec"]["versions"][0]["schema"]


def test_the_plain_manifests_schedule_the_samples(cluster, tmp_path):
    cluster.api.create_all([node(name, labels={"kubernetes.io/os": "linux"}) for name in "ab"])
    kubectl(cluster, "create", "-f", CHART / "definitions")
    kubectl(cluster, "apply", "-k", ROOT / "deploy")
    cluster.controller_manager([f"{k}-controller" for k in ("deployment", "replicaset", "job")])
    cluster.kube_scheduler()

    def placed(path, count):
        pods = [each for each in cluster.api.list(path) if each["spec"].get("nodeName")]
        return len(pods) == count and pods

    replicas = wait_until(lambda: placed(containers.PODS, 2), "kube-scheduler to place Berth", 90)
    assert {each["spec"]["nodeName"] for each in replicas} == {"a", "b"}
    containers.run(cluster, replicas[:1], tmp_path)
    kubectl(cluster, "apply", "-f", ROOT / "deploy/samples")
    wait_until(lambda: placed(PODS, 6), "the samples' pods", 90)

    kubectl(cluster, "apply", "--server-side", "--force-conflicts", "-f", CHART / "definitions")
    kubectl(cluster, "delete", "-k", ROOT / "deploy", "--wait=false")
    assert cluster.api.get(cluster.api.path(GROUP))["spec"]["minMember"] == 3
    assert not cluster.api.list(f"/apis/apps/v1/namespaces/{NAMESPACE}/deployments")
