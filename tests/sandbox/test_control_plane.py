import json
import os
import socket
import ssl
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from cryptography import x509

from scheduler.model.errors import ApiError
from scheduler.sandbox import Api, SandboxError, transport
from scheduler.sandbox.manifests import definition, namespace, node, pod
from tests.support.waiting import wait_until

PODS = "/api/v1/namespaces/default/pods"
WIDGETS = definition("example.com/v1", "Widget")


def names(objects):
    return [obj["metadata"]["name"] for obj in objects]


def test_kubectl_reaches_the_version_that_was_asked_for(sandbox):
    argv = [sandbox.binary("kubectl"), f"--kubeconfig={sandbox.kubeconfig}", "version", "-ojson"]
    version = json.loads(subprocess.check_output(argv))["serverVersion"]["gitVersion"]
    assert version.startswith("v" + os.environ.get("BERTH_SANDBOX_KUBERNETES", "1.34.3"))


def test_objects_are_created_listed_patched_watched_and_deleted(cluster):
    api, wanted = cluster.api, [f"p{index:02}" for index in range(40)]
    assert names(api.create_all(pod(name) for name in wanted)) == wanted

    version = api.get(PODS)["metadata"]["resourceVersion"]
    with api.watch(PODS, resourceVersion=version) as events:
        api.patch(f"{PODS}/p07", {"metadata": {"labels": {"a": "b"}}})
        assert names(api.list(PODS, labelSelector="a in (b, c)")) == ["p07"]
        api.delete(f"{PODS}/p07")
        assert next(events)["type"] == "MODIFIED"
        assert names([next(e["object"] for e in events if e["type"] == "DELETED")]) == ["p07"]


@pytest.mark.parametrize(
    ("obj", "status", "words"),
    [
        (namespace("default"), 409, "already exists"),
        (pod("Not_A_Name"), 422, "metadata.name"),
        ({"apiVersion": "v1", "kind": "Pot", "metadata": {}}, 404, "no kind Pot in v1"),
    ],
)
def test_a_refusal_carries_its_status_and_reason(sandbox, obj, status, words):
    with pytest.raises(ApiError, match=words) as refusal:
        sandbox.api.create(obj)
    assert refusal.value.status == status


def test_scratch_undoes_every_write_and_ends_the_programs(cluster):
    api = cluster.api
    api.create_all([node("edited"), node("deleted")])
    with cluster.scratch():
        held = pod("held", namespace="team", nodeName="edited")
        held["metadata"]["finalizers"] = ["example.com/hold"]
        for obj in (namespace("team"), held, WIDGETS):
            api.create(obj)
        api.create_all(node(f"n{index}") for index in range(200))
        api.patch("/api/v1/nodes/edited", {"spec": {"unschedulable": True}})
        api.delete("/api/v1/nodes/deleted")
        child = cluster.run("sleep", ["sleep", "600"])

    assert child.exit_code is not None
    assert api.list("/api/v1/pods") == []
    assert api.list("/apis/apiextensions.k8s.io/v1/customresourcedefinitions") == []
    assert "team" not in names(api.list("/api/v1/namespaces"))
    nodes = api.list("/api/v1/nodes")
    assert (names(nodes), nodes[1]["spec"]) == (["deleted", "edited"], {})


def test_scratch_undoes_a_write_that_the_server_had_not_finished(cluster):
    body = json.dumps(pod("late")).encode()
    connection = transport.connect(cluster.url, transport.trusting(cluster.ca_file))

    def finish_once_scratch_is_ending():
        wait_until(lambda: child.exit_code is not None, "scratch to end the program")
        for number in range(len(body)):  # slowly enough for a careless scratch to get ahead
            connection.send(body[number : number + 1])
            cluster.api.get("/version")
        return connection.getresponse().status

    with closing(connection), ThreadPoolExecutor() as pool:
        with cluster.scratch():
            child = cluster.run("sleep", ["sleep", "600"])
            headers = {"Authorization": f"Bearer {cluster.token}", "Content-Length": len(body)}
            connection.request("POST", PODS, None, {**headers, "Content-Type": "application/json"})
            wait_until(cluster.api.requests_in_flight, "the request to arrive")
            status = pool.submit(finish_once_scratch_is_ending)
        assert (status.result(), cluster.api.list(PODS)) == (201, [])


def test_scratch_restores_more_than_etcd_takes_in_one_message(cluster):
    path, data = "/api/v1/namespaces/default/configmaps", {"text": "x" * 900_000}
    large = {"apiVersion": "v1", "kind": "ConfigMap", "data": data}
    cluster.api.create_all({**large, "metadata": {"name": f"c{index}"}} for index in range(6))
    with cluster.scratch():
        cluster.api.delete(path)
        assert cluster.api.list(path) == []
    assert [restored["data"] == data for restored in cluster.api.list(path)] == [True] * 6


def test_a_custom_kind_is_usable_at_once_and_can_be_defined_again_after_scratch(sandbox):
    for _ in range(2):
        with sandbox.scratch():
            sandbox.api.create(WIDGETS)
            widget = {"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "w"}}
            sandbox.api.create(widget)
            assert names(sandbox.api.list("/apis/example.com/v1/widgets")) == ["w"]


def test_a_restart_keeps_objects_expires_watches_and_the_kubelet_carries_on(cluster):
    api = cluster.api
    api.create(node("n"))
    version = api.get(PODS)["metadata"]["resourceVersion"]
    with cluster.kubelet():
        cluster.stop_api_server()
        with pytest.raises(ApiError, match="no answer"):
            api.list(PODS)
        cluster.start_api_server()

        with (
            pytest.raises(ApiError) as expired,
            api.watch(PODS, resourceVersion=version) as events,
        ):
            next(events)
        assert expired.value.status == 410
        api.create(pod("p", nodeName="n"))
        wait_until(lambda: api.get(f"{PODS}/p")["status"]["phase"] == "Running", "p to run")


def test_a_service_accounts_token_is_subject_to_rbac(cluster):
    token = cluster.service_account_token("default", "reader")
    with (
        closing(Api(cluster.url, transport.trusting(cluster.ca_file), token)) as api,
        pytest.raises(ApiError, match=r"403 .*system:serviceaccount:default:reader"),
    ):
        api.list(PODS)


def test_a_client_certificate_names_its_user_and_groups(sandbox):
    pair = sandbox.client_certificate("ada", ["builders"])
    argv = [
        sandbox.binary("kubectl"),
        f"--kubeconfig={sandbox.write_kubeconfig(sandbox.directory / 'no-token', token='')}",
        f"--client-certificate={pair.certificate}",
        f"--client-key={pair.key}",
    ]
    answer = json.loads(subprocess.check_output([*argv, "auth", "whoami", "-ojson"]))
    user = answer["status"]["userInfo"]
    assert (user["username"], user["groups"][0]) == ("ada", "builders")


def test_the_serving_certificate_is_valid_but_fails_strict_verification(sandbox):
    def handshake(context):
        with (
            socket.create_connection(sandbox.url.removeprefix("https://").split(":")) as plain,
            context.wrap_socket(plain, server_hostname="kubernetes.default.svc") as secure,
        ):
            return x509.load_der_x509_certificate(secure.getpeercert(binary_form=True))

    context = transport.trusting(sandbox.ca_file)
    kinds = {type(extension.value) for extension in handshake(context).extensions}
    assert not kinds & {x509.SubjectKeyIdentifier, x509.AuthorityKeyIdentifier}
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    with pytest.raises(ssl.SSLCertVerificationError, match="Key Identifier"):
        handshake(context)


def test_the_real_controller_manager_and_scheduler_run_a_replica_set(cluster):
    template = {
        "metadata": {"labels": {"app": "web"}},
        "spec": pod("web", scheduler_name="default-scheduler")["spec"],
    }
    spec = {"replicas": 2, "selector": {"matchLabels": {"app": "web"}}, "template": template}
    header = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": {"name": "web"}}
    cluster.api.create_all([node("n"), {**header, "spec": spec}])

    def bound():
        return cluster.api.list(PODS, fieldSelector="spec.nodeName=n")

    with cluster.controller_manager(["replicaset"]), cluster.kube_scheduler():
        wait_until(lambda: len(bound()) == 2, "both replicas to be bound")


def test_a_program_that_fails_to_start_is_quoted(cluster):
    with pytest.raises(SandboxError, match=r"kube-scheduler exited .*unknown field.*bogus"):
        cluster.kube_scheduler({"bogus": 1})


def test_a_program_that_ignores_sigterm_is_killed(cluster):
    script = (
        "import os, signal; signal.signal(signal.SIGTERM, signal.SIG_IGN);"
        "print(os.environ['WORD'], flush=True); signal.pause()"
    )
    child = cluster.run("stubborn", [sys.executable, "-c", script], env={"WORD": "deaf"})
    wait_until(lambda: "deaf" in child.output(), "the child to ignore SIGTERM")
    assert child.stop(grace=0.1) == -9
