"""The webhook as the chart installs it, called by a real API server."""

import base64
import ssl
from contextlib import closing
from types import SimpleNamespace

import pytest
import yaml

from scheduler.model.errors import ApiError
from scheduler.sandbox import transport
from scheduler.sandbox.binaries import DEFAULT_VERSION
from scheduler.sandbox.manifests import namespace, node
from tests.support import containers
from tests.support.helm import CHART, NAMESPACE, HelmError, allows, helm, install, render
from tests.support.waiting import wait_until
from tests.support.webhook import (
    OPTED_IN,
    SECRET,
    admitted,
    mount_certificate,
    plain_pod,
    reachable_chart,
    start_replica,
    wait_for_admission,
)

DEFAULT = "default-scheduler"
ON = {"webhook": {"enabled": True}}
VALUES = ON | {"config": {"profiles": [{"schedulerName": "berth"}, {"schedulerName": "batch"}]}}
STRICT = OPTED_IN | {"scheduler.berth/failure-policy": "Fail"}
REGISTRATION = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/berth-webhook"


def exempt_pods():
    daemon = plain_pod("strict")
    owner = {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "agent", "uid": "1"}
    daemon["metadata"]["ownerReferences"] = [owner]
    mirror = {"kubernetes.io/config.mirror": "1"}
    return [
        daemon,
        plain_pod("strict", scheduler_name="volcano"),
        plain_pod("strict", nodeName="a"),
        plain_pod("strict", nodeName="a", annotations=mirror),
        plain_pod("strict", labels={"app.kubernetes.io/name": "berth"}),
        plain_pod("kube-system"),
        plain_pod(NAMESPACE),
        plain_pod("default"),
    ]


def assert_exemptions_hold(cluster):
    for each in exempt_pods():
        assert admitted(cluster, each) == (each["spec"]["schedulerName"] or DEFAULT), each


@pytest.fixture(scope="module")
def release(sandbox, tmp_path_factory):
    """A leader, and a standby to which the Service leads."""
    folder, address = tmp_path_factory.mktemp("webhook"), containers.new_address()
    chart = reachable_chart(folder, address)
    with sandbox.scratch():
        install(sandbox, VALUES, chart=chart)
        wait_until(lambda: allows(sandbox, "list", "nodes"), "the role to count")
        first, second = (containers.create_pod(sandbox, "berth", name) for name in "ab")
        [leader] = containers.run(sandbox, [first], folder)
        wait_until(lambda: "scheduling as" in leader.output(), "the first replica to lead")
        standby, webhook = start_replica(sandbox, second, folder, address)
        labels = STRICT | {"pod-security.kubernetes.io/enforce": None}
        for name in "kube-system", NAMESPACE:
            sandbox.api.patch(f"/api/v1/namespaces/{name}", {"metadata": {"labels": labels}})
        batch = namespace("batch", labels={"scheduler.berth/scheduler-name": "batch"})
        sandbox.api.create_all([batch, namespace("strict", labels=STRICT), node("a")])
        sandbox.api.create(namespace("shop", labels=OPTED_IN))
        wait_for_admission(sandbox, "shop", "berth")
        yield SimpleNamespace(
            chart=chart,
            folder=folder,
            address=address,
            pod=second,
            standby=standby,
            webhook=webhook,
        )


def test_a_standby_gives_a_pod_the_name_in_its_namespaces_label(sandbox, release):
    names = [admitted(sandbox, plain_pod(each)) for each in ("shop", "strict", "batch")]
    assert names == ["berth", "berth", "batch"]
    path = sandbox.api.path(sandbox.api.create(plain_pod("shop", "real")))
    wait_until(lambda: sandbox.api.get(path)["spec"].get("nodeName"), "the leader to bind it")
    assert "scheduling as" not in release.standby.output()


def test_exempt_pods_and_those_that_berth_would_refuse_are_left_alone(sandbox, release):
    assert_exemptions_hold(sandbox)
    vast = plain_pod("shop", nodeSelector={f"key-{number}": "" for number in range(51)})
    assert admitted(sandbox, vast) == DEFAULT


def test_while_the_scheduler_is_down_pods_go_on_unless_the_namespace_says_otherwise(
    sandbox, release
):
    """The webhook's container still runs, and the API server has a connection to it."""
    release.standby.kill()
    wait_for_admission(sandbox, "shop", DEFAULT)
    with pytest.raises(ApiError, match=r'failed calling webhook "fail\.berth\.'):
        admitted(sandbox, plain_pod("strict"))
    assert_exemptions_hold(sandbox)

    release.standby = containers.start(sandbox, release.pod, release.folder, release.address)
    wait_for_admission(sandbox, "shop", "berth")


def test_the_certificate_outlasts_upgrades_and_is_renewed_without_an_outage(sandbox, release):
    def state():
        [bundle] = {
            e["clientConfig"]["caBundle"] for e in sandbox.api.get(REGISTRATION)["webhooks"]
        }
        return bundle, base64.b64decode(sandbox.api.get(SECRET)["data"]["tls.crt"]).decode()

    def served():
        """A new connection, checked as the API server checks it."""
        tls = ssl.create_default_context(cadata=base64.b64decode(authority).decode())
        with closing(transport.connect(release.webhook.url)) as plain:
            plain.connect()
            name = f"berth-webhook.{NAMESPACE}.svc"
            with tls.wrap_socket(plain.sock, server_hostname=name) as connection:
                return ssl.DER_cert_to_PEM_cert(connection.getpeercert(binary_form=True))

    authority, first = state()
    install(sandbox, VALUES | {"replicas": 3}, chart=release.chart)
    assert state() == (authority, first)

    due = {"webhook": {"enabled": True, "renewAfterDays": 0}}
    install(sandbox, VALUES | due, chart=release.chart)
    kept, second = state()
    assert (kept, served()) == (authority, first)
    assert second != first

    files = mount_certificate(sandbox, release.pod, release.folder)
    assert sorted(each.name for each in files.iterdir()) == ["tls.crt", "tls.key"]
    wait_until(lambda: served() == second, "the new certificate")
    (files / "tls.key").write_text("cut off")
    wait_until(lambda: "stays in use" in release.webhook.output(), "a warning")
    assert served() == second


def test_it_ends_on_sigterm_and_pods_go_on(sandbox, release):
    assert release.webhook.stop() == 0
    assert admitted(sandbox, plain_pod("shop")) == DEFAULT


def test_the_service_the_probe_and_the_network_policy_lead_to_its_port():
    peers = [{"podSelector": {}}]
    objects = render(ON | {"networkPolicy": {"enabled": True, "from": peers}})
    template = objects["Deployment", "berth"]["spec"]["template"]
    scheduler, webhook = template["spec"]["containers"]
    [port], service = webhook["ports"], objects["Service", "berth-webhook"]["spec"]
    assert service["selector"].items() <= template["metadata"]["labels"].items()
    assert "publishNotReadyAddresses" not in service
    assert service["ports"][0]["targetPort"] == port["name"]
    assert webhook["readinessProbe"]["httpGet"]["port"] == port["name"]
    assert {"ports": [{"port": port["name"]}]} in objects["NetworkPolicy", "berth"]["spec"][
        "ingress"
    ]
    assert webhook["volumeMounts"][0] not in scheduler["volumeMounts"]
    assert scheduler["lifecycle"] == webhook["lifecycle"]


def test_argo_cd_leaves_the_certificate_to_cert_manager_and_renders_the_same_each_time():
    flags = [CHART, f"--kube-version={DEFAULT_VERSION}"]
    text = helm("template", "berth", *flags, "--api-versions=cert-manager.io/v1", values=ON)
    chosen = {"webhook": {"enabled": True, "issuer": "cert-manager"}}
    assert text == helm("template", "berth", *flags, values=chosen)
    objects = {(each["kind"], each["metadata"]["name"]): each for each in yaml.safe_load_all(text)}
    assert not [kind for kind, _ in objects if kind == "Secret"]

    registration = objects["MutatingWebhookConfiguration", "berth-webhook"]
    source = registration["metadata"]["annotations"]["cert-manager.io/inject-ca-from"]
    leaf = objects["Certificate", source.removeprefix(f"{NAMESPACE}/")]["spec"]
    issuer = objects["Issuer", leaf["issuerRef"]["name"]]["spec"]
    assert (
        issuer["ca"]["secretName"]
        == objects["Certificate", "berth-webhook-ca"]["spec"]["secretName"]
    )
    assert leaf["dnsNames"] == [f"berth-webhook.{NAMESPACE}.svc"]
    volumes = objects["Deployment", "berth"]["spec"]["template"]["spec"]["volumes"]
    assert volumes[-1]["secret"]["secretName"] == leaf["secretName"]
    assert "caBundle" not in registration["webhooks"][0]["clientConfig"]


def test_a_profile_that_no_label_could_name_is_refused():
    with pytest.raises(HelmError, match='rename "My Profile"'):
        render(ON | {"config": {"profiles": [{"schedulerName": "My Profile"}]}})
