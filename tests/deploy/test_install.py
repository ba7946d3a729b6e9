"""Installing, upgrading and removing, on a real API server."""

import json

import pytest
import yaml

from scheduler.model.errors import ApiError
from scheduler.sandbox.binaries import DEFAULT_VERSION
from scheduler.sandbox.manifests import definition, namespace, node
from tests.support import containers
from tests.support.helm import (
    CHART,
    NAMESPACE,
    ROOT,
    HelmError,
    helm,
    install,
    kubectl,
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
    "webhook": {"enabled": True},
    "shadow": {"enabled": True},
    "networkPolicy": {"enabled": True, "from": PEERS, "egress": [{"ports": [{"port": 443}]}]},
}


def definitions(cluster):
    return {each["metadata"]["name"]: each for each in cluster.api.list(DEFINITIONS)}


def printed_definitions(*flags, cluster=None, values=None):
    flags = ("--include-crds", f"--kube-version={DEFAULT_VERSION}", *flags)
    text = helm("template", "berth", CHART, *flags, cluster=cluster, values=values)
    found = [e for e in yaml.safe_load_all(text) if e["kind"] == "CustomResourceDefinition"]
    return {each["metadata"]["name"]: each["metadata"]["annotations"] for each in found}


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


def test_deleting_what_helm_template_prints_keeps_definitions_and_users_objects(cluster):
    cluster.api.create(namespace(NAMESPACE))
    text = helm("template", "berth", CHART, "--include-crds", f"--kube-version={DEFAULT_VERSION}")
    kubectl(cluster, "create", "-f", CHART / "definitions")
    kubectl(cluster, "wait", "--for=condition=Established", "-f", CHART / "definitions")
    before = definitions(cluster)
    cluster.api.create(GROUP)
    kubectl(cluster, "apply", "-f-", text=text)
    kubectl(cluster, "delete", "-f-", text=text)

    assert definitions(cluster) == before
    assert cluster.api.get(cluster.api.path(GROUP))["spec"]["minMember"] == 2
    for flag in ("--validate", "--dry-run=server"):
        assert not printed_definitions(flag, cluster=cluster)


def test_a_failed_install_that_is_rolled_back_keeps_the_definitions(cluster):
    flags = ["--create-namespace", "--rollback-on-failure", "--set=podLabels.no=not valid"]
    with pytest.raises(HelmError, match="has been uninstalled"):
        helm("install", "berth", CHART, *flags, cluster=cluster)
    found = definitions(cluster)
    assert found.keys() == SHIPPED
    for each in found.values():
        assert "deletionTimestamp" not in each["metadata"]
        assert each["metadata"]["annotations"]["argocd.argoproj.io/hook"] == "Skip"


def test_argo_cd_gets_the_missing_definitions_as_objects_that_it_never_deletes():
    """It runs `helm template` with the cluster's kinds, and deletes hooks when a sync fails."""
    kinds = "--api-versions=apiextensions.k8s.io/v1/CustomResourceDefinition"
    printed = printed_definitions(kinds)
    assert printed.keys() == SHIPPED
    for annotations in printed.values():
        assert not [key for key in annotations if "hook" in key]
        assert annotations["argocd.argoproj.io/sync-options"] == "Prune=false,Delete=false"

    foreign = f"{kinds},scheduling.koordinator.sh/v2/Reservation"
    assert SHIPPED - printed_definitions(foreign).keys() == {RESERVATIONS["metadata"]["name"]}
    assert not printed_definitions(kinds, values={"crds": {"install": False}})


def test_the_most_awkward_names_that_helm_takes_give_valid_objects(cluster):
    for release in "1.berth", "0" * 53:
        both = {"webhook": {"enabled": True}, "shadow": {"enabled": True}}
        notes = install(cluster, {"crds": {"install": False}} | both, release)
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
    kubectl(cluster, "create", "namespace", NAMESPACE)
    kubectl(
        cluster, "label", "namespace", NAMESPACE, "pod-security.kubernetes.io/enforce=restricted"
    )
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
    assert cluster.api.get(f"/api/v1/namespaces/{NAMESPACE}")["status"]["phase"] == "Active"
