"""`berth hand-back`, with Kubernetes' own controllers and no Berth."""

import subprocess
from itertools import count

import msgspec
import pytest

from scheduler.kube import connect
from scheduler.kube.hand_back.pods import HandBack
from scheduler.model.decode import decode_pod
from scheduler.model.errors import ApiError, BerthError
from scheduler.sandbox.manifests import namespace, node, pod
from tests.support.commands import berth
from tests.support.waiting import wait_until
from tests.support.webhook import OPTED_IN

DEFAULT = "default-scheduler"
FINALIZERS = ["batch.kubernetes.io/job-tracking", "example.com/other"]
_serials = count()


@pytest.fixture(scope="module")
def controllers(sandbox):
    with sandbox.scratch():
        sandbox.api.create(node("a"))
        sandbox.controller_manager([f"{k}-controller" for k in ("replicaset", "statefulset")])
        with sandbox.kubelet():
            yield


class Space:
    """A namespace of the test's own."""

    def __init__(self, sandbox):
        self.sandbox, self.api, self.name = sandbox, sandbox.api, f"back-{next(_serials)}"
        self.path = f"/api/v1/namespaces/{self.name}"
        self.api.create(namespace(self.name))

    def workload(self, kind, scheduler, **spec):
        labels = {"app": kind}
        template = {
            "metadata": {"labels": labels},
            "spec": pod("", scheduler_name=scheduler)["spec"],
        }
        spec["selector"] = {"matchLabels": labels}
        header = {"apiVersion": "apps/v1", "kind": kind}
        metadata = {"name": kind.lower(), "namespace": self.name}
        return self.api.create(
            header | {"metadata": metadata, "spec": spec | {"template": template}}
        )

    def pods(self):
        return {each["metadata"]["name"]: each for each in self.api.list(f"{self.path}/pods")}

    def wait_for(self, *schedulers):
        def found():
            return sorted(each["spec"]["schedulerName"] for each in self.pods().values())

        wait_until(lambda: found() == sorted(schedulers), f"pods of {schedulers}")

    def change(self, workload, scheduler, **spec):
        patch = {"spec": {"template": {"spec": {"schedulerName": scheduler}}, **spec}}
        path = self.api.path(workload)
        generation = self.api.patch(path, patch)["metadata"]["generation"]
        wait_until(lambda: self.status(workload).get("observedGeneration") == generation, "a sync")

    def status(self, workload):
        return self.api.get(self.api.path(workload))["status"]

    def bind(self, name):
        binding = {"metadata": {"name": name}, "target": {"name": "a"}}
        self.api.request("POST", f"{self.path}/pods/{name}/binding", binding)

    def hand_back(self, *flags):
        return berth("hand-back", "-n", self.name, "--kubeconfig", self.sandbox.kubeconfig, *flags)


@pytest.fixture
def space(sandbox, controllers):
    return Space(sandbox)


def uids(pods):
    return {name: each["metadata"]["uid"] for name, each in pods.items()}


def test_a_stateful_set_that_rollout_undo_leaves_pending_gets_its_pod_back(space):
    workload = space.workload("StatefulSet", DEFAULT)
    space.wait_for(DEFAULT)
    space.bind("statefulset-0")
    wait_until(lambda: space.status(workload).get("readyReplicas"), "it to run")
    space.change(workload, "berth")
    space.wait_for("berth")
    assert "the template of StatefulSet statefulset names berth" in space.hand_back().output

    kubectl = [space.sandbox.binary("kubectl"), f"--kubeconfig={space.sandbox.kubeconfig}"]
    kubectl += [f"--cache-dir={space.sandbox.directory}/kubectl", f"--namespace={space.name}"]
    subprocess.run([*kubectl, "rollout", "undo", "statefulset/statefulset"], check=True)
    assert space.hand_back().exit_code == 0
    space.wait_for(DEFAULT)


def test_a_pod_below_the_partition_is_left_since_it_would_come_back_the_same(space):
    workload = space.workload("StatefulSet", "berth", replicas=2, podManagementPolicy="Parallel")
    space.wait_for("berth", "berth")
    # Until the status names one, the controller takes the newest revision for the current one.
    wait_until(lambda: space.status(workload).get("currentRevision"), "the first revision")
    space.change(workload, DEFAULT, updateStrategy={"rollingUpdate": {"partition": 2}})
    before = uids(space.pods())
    assert space.hand_back().output.count("set its partition to 0") == 2
    assert uids(space.pods()) == before


def test_only_pending_pods_that_will_be_replaced_go(space):
    workload = space.workload("ReplicaSet", "berth", replicas=2)
    space.wait_for("berth", "berth")
    running, pending = space.pods()
    space.bind(running)
    space.change(workload, DEFAULT)
    space.api.create(pod("bare", namespace=space.name))
    space.api.create(pod("foreign", namespace=space.name, scheduler_name="volcano"))
    for name, version, kind in ("orphan", "apps/v1", "ReplicaSet"), ("worker", "a.io/v1", "Run"):
        owner = {"apiVersion": version, "kind": kind, "name": "replicaset", "uid": "an-earlier-one"}
        owned = pod(name, namespace=space.name)
        owned["metadata"]["ownerReferences"] = [owner | {"controller": True}]
        space.api.create(owned)
    before = uids(space.pods())

    space.api.patch(space.path, {"metadata": {"labels": OPTED_IN}})
    assert f"{pending}: left, since its namespace is opted in" in space.hand_back().output
    space.api.patch(space.path, {"metadata": {"labels": dict.fromkeys(OPTED_IN)}})
    assert space.hand_back("--dry-run").output.endswith("1 would be deleted, 3 left.\n")
    assert uids(space.pods()) == before

    result = space.hand_back()
    assert (result.exit_code, result.output.endswith("1 deleted, 3 left.\n")) == (1, True)
    space.wait_for(DEFAULT, "volcano", *["berth"] * 4)
    assert before.items() - uids(space.pods()).items() == {(pending, before[pending])}


async def test_a_pod_that_is_bound_after_it_was_listed_is_left_running(space):
    workload = space.workload("ReplicaSet", "berth")
    space.wait_for("berth")
    space.change(workload, DEFAULT)
    [(name, listed)] = space.pods().items()
    space.bind(name)
    async with connect(space.sandbox.kubeconfig) as client:
        stale = decode_pod(msgspec.json.encode(listed))
        assert await HandBack(client, "berth", is_dry_run=False).hand_back(stale) is None
    [now] = space.pods().values()
    assert now["metadata"]["uid"] == stale.uid
    assert "deletionTimestamp" not in now["metadata"]


def tracked_pod(space):
    template = {"spec": pod("", scheduler_name=DEFAULT, restartPolicy="Never")["spec"]}
    header, metadata = (
        {"apiVersion": "batch/v1", "kind": "Job"},
        {"name": "job", "namespace": space.name},
    )
    job = space.api.create(header | {"metadata": metadata, "spec": {"template": template}})
    owner = header | {"name": "job", "uid": job["metadata"]["uid"], "controller": True}
    member = pod("member", namespace=space.name)
    member["metadata"] |= {"ownerReferences": [owner], "finalizers": FINALIZERS}
    return space.api.create(member)


async def test_it_says_so_if_an_outage_leaves_a_jobs_pod_untracked(space, monkeypatch):
    member = decode_pod(msgspec.json.encode(tracked_pod(space)))
    async with connect(space.sandbox.kubeconfig) as client:
        request, methods = client.request, []

        async def until_the_delete(method, *args, **options):
            methods.append(method)
            if "DELETE" in methods:
                raise ApiError("the server is restarting", 503)
            return await request(method, *args, **options)

        monkeypatch.setattr(type(client), "request", staticmethod(until_the_delete))
        with pytest.raises(BerthError, match="member may have lost its finalizer"):
            await HandBack(client, "berth", is_dry_run=False).hand_back(member)
    assert space.pods()["member"]["metadata"]["finalizers"] == FINALIZERS[1:]


def test_a_jobs_pod_that_cannot_be_deleted_is_still_tracked(space, tmp_path):
    tracked_pod(space)
    metadata = {"name": "job", "namespace": space.name}
    rbac = {"apiVersion": "rbac.authorization.k8s.io/v1", "metadata": metadata}
    rule = {"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "patch"]}
    account = {"kind": "ServiceAccount", **metadata}
    binding = {"roleRef": {"kind": "Role", "name": "job"}, "subjects": [account]}
    space.api.create_all(
        [
            rbac | {"kind": "Role", "rules": [rule]},
            rbac | {"kind": "RoleBinding", **binding},
        ]
    )
    token = space.sandbox.service_account_token(space.name, "job")
    kubeconfig = space.sandbox.write_kubeconfig(tmp_path / "kubeconfig", token=token)

    wait_until(
        lambda: "cannot delete" in space.hand_back("--kubeconfig", kubeconfig).stdout, "a refusal"
    )
    assert sorted(space.pods()["member"]["metadata"]["finalizers"]) == FINALIZERS


def test_a_misspelt_namespace_is_an_error(sandbox):
    result = berth("hand-back", "-n", "shpo", "--kubeconfig", sandbox.kubeconfig)
    assert (result.exit_code, '"shpo" not found' in result.stderr) == (1, True)
    assert berth("hand-back").exit_code == 2
