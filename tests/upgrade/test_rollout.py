"""Upgrades from the first release, and a rollback to it, while pods keep arriving."""

import json
import subprocess
import sys

import pytest
import yaml

from scheduler.sandbox.manifests import node, pod
from tests.plugins.reservation.bookings import link, owner, reservation, reusable
from tests.support import gangs
from tests.support.explaining import answer_of
from tests.support.helm import CHART, NAMESPACE, ROOT, helm, install, kubectl
from tests.support.history import SENDER, name_of, uid_of
from tests.support.invariants import RESERVATIONS
from tests.support.kubectl import PODS, condition
from tests.support.leases import NAME_LEASES
from tests.support.scene import until
from tests.support.simulating import report_of
from tests.upgrade.load import is_churn, under_load
from tests.upgrade.replicas import Replicas

DEFINITIONS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
POD_GROUPS = [f"/apis/{each}/v1alpha1/podgroups" for each in gangs.LABELS]
FULL_RECORD = {"scheduler.berth/explain": "full"}
HISTORY = "kube-scheduler-simulator.sigs.k8s.io/result-history"
SIGNATURE = f"""
import os

from scheduler.sdk import Plugin


class Signature(Plugin):
    async def pre_bind(self, cycle, node):
        cycle.annotations["{SENDER}"] = str(os.getpid())
"""
VALUES = {
    "plugins": {"signature.py": SIGNATURE},
    "config": {"profiles": [{"plugins": {"multiPoint": {"enabled": [{"name": "Signature"}]}}}]},
}
WAITING = [gangs.group("large", 2), gangs.group("short", 3, gangs.KOORDINATOR)]
POOLS = {"work": 3, "reserved": 1, "scarce": 1}


def within(pool):
    return {"nodeSelector": {"pool": pool}}


def status_of(cluster, manifest):
    return cluster.api.get(cluster.api.path(manifest)).get("status", {})


def make_work(cluster):
    """Gangs that run and that wait, Reservations in each phase, and whole records."""
    api = cluster.api
    running = [gangs.group("train", 2), gangs.group("serve", 2, gangs.KOORDINATOR)]
    free, once = reservation("free", cpu=1, on="reserved0"), reservation("used", cpu=1, on="work0")
    shared, vast = reusable("shared", cpu=3, on="reserved0"), reservation("vast", cpu=64)
    api.create_all([*running, *WAITING, free, once, shared, vast])
    for each in free, once, shared:
        until(lambda e=each: status_of(cluster, e).get("phase") == "Available", "a Reservation")
    api.create_all(
        [
            *gangs.members("train", 2, cpu=1, **within("work")),
            *gangs.members("serve", 2, gangs.KOORDINATOR, cpu=1, **within("work")),
            *gangs.members("large", 2, cpu=3, **within("scarce")),
            *gangs.members("short", 2, gangs.KOORDINATOR, **within("work")),
            owner("sharer", cpu=1, affinity={"name": "shared"}),
            owner("user", cpu=1, affinity={"name": "used"}),
            pod("recorded", cpu="500m", annotations=FULL_RECORD, **within("work")),
            pod("giant", cpu=64, annotations=FULL_RECORD),
            pod("stranger", cpu=1, **within("reserved")),
        ]
    )

    def has_settled():
        records = (api.get(f"{PODS}/{name}")["metadata"] for name in ("recorded", "giant"))
        return (
            all(status_of(cluster, each).get("running") == 2 for each in running)
            and all(status_of(cluster, each).get("phase") for each in (*WAITING, vast))
            and all(status_of(cluster, each).get("currentOwners") for each in (once, shared))
            and all(condition(cluster, name) for name in ("giant", "stranger", "large-1"))
            and all(HISTORY in each["annotations"] for each in records)
        )

    until(has_settled, "the first release to store all that")


def stored(cluster):
    """By UID, all that an upgrade must keep. A pending pod's attempts go on, and are left out."""
    found = {}
    for path in DEFINITIONS, RESERVATIONS, *POD_GROUPS, PODS:
        for each in cluster.api.list(path):
            if is_churn(each):
                continue
            kept = {key: each["metadata"].get(key) for key in ("name", "labels", "annotations")}
            kept |= {"spec": each["spec"], "status": each.get("status")}
            if path == PODS and "nodeName" not in each["spec"]:
                del kept["annotations"], kept["status"]
            found[uid_of(each)] = kept
    return found


def assert_kept(cluster, before):
    now = stored(cluster)
    assert {uid: now.get(uid) for uid in before} == before


def attempts_of(cluster, name):
    annotations = cluster.api.get(f"{PODS}/{name}")["metadata"]["annotations"]
    return json.loads(annotations[HISTORY])


def run_released(code, cluster, *args):
    script = f"import sys; sys.path[:0] = {code!r}; from scheduler.cli import main; main()"
    command = [sys.executable, "-c", script, *args, f"--kubeconfig={cluster.kubeconfig}"]
    return subprocess.check_output(command, text=True)


@pytest.fixture
def replicas(cluster, tmp_path, released_code):
    return Replicas(cluster, tmp_path, released_code)


@pytest.fixture
def load(cluster):
    with under_load(cluster) as load:
        yield load


@pytest.mark.timeout(900)
def test_helm_upgrades_and_rolls_back_under_load(
    cluster, released, released_code, replicas, load, tmp_path
):
    install(cluster, VALUES, chart=released / "charts/berth")
    replicas.roll_out()
    for pool, count in POOLS.items():
        load.add_nodes(*gangs.nodes(count, pool, labels={"pool": pool}))
    make_work(cluster)
    snapshot = tmp_path / "snapshot.json"
    run_released(released_code, cluster, "snapshot", snapshot)
    explained = json.loads(run_released(released_code, cluster, "explain", "recorded", "-ojson"))
    before, attempts = stored(cluster), attempts_of(cluster, "giant")
    assert cluster.api.list(NAME_LEASES) == []  # so this is the first release's code

    install(cluster, VALUES)
    replicas.roll_out(load.step)
    assert [name_of(each) for each in cluster.api.list(NAME_LEASES)] == ["berth.berth"]
    assert [each.exit_code for each in replicas.stopped.values()] == [0, 0]
    until(lambda: len(attempts_of(cluster, "giant")) > len(attempts), "the history to go on")
    assert attempts_of(cluster, "giant")[: len(attempts)] == attempts
    assert_kept(cluster, before)

    answer = answer_of(cluster, "recorded")
    assert answer["source"] == "recorded"
    assert (answer["node"], answer["ranking"]) == (explained["node"], explained["ranking"])
    assert answer_of(cluster, "sharer")["reservation"] == "shared"
    pending = {each["name"] for each in report_of("-f", snapshot)["pending"]}
    assert pending >= {"giant", "stranger", "large-0", "large-1", "short-0", "short-1"}

    # What the first release left waiting is finished by this one.
    load.add_nodes(node("scarce1", labels={"pool": "scarce"}))
    cluster.api.create_all(gangs.members("short", [2], gangs.KOORDINATOR, **within("work")))
    cluster.api.create(owner("late", cpu=1, affinity={"name": "free"}))
    for each in WAITING:
        until(lambda e=each: status_of(cluster, e)["phase"] == "Running", "a waiting gang to run")
    until(lambda: status_of(cluster, reservation("free"))["phase"] == "Succeeded", "its owner")
    assert link(cluster.api.get(f"{PODS}/late")) == "free"
    load.step()
    until(load.gangs_run, "the new gangs to run")
    before = stored(cluster)

    # The rollback takes the Role in kube-public away, so the leader may exit before its turn.
    helm("rollback", "berth", "1", cluster=cluster)
    replicas.roll_out(load.step)
    load.finish()
    assert_kept(cluster, before)
    assert "Traceback" not in replicas.logs()


def test_reusing_the_old_values_gives_the_same_release(cluster, released):
    """With `--reuse-values`, the new templates get the old chart's defaults and not their own."""

    def upgraded(*flags, values):
        flags = (*flags, "--dry-run=server", "--output=json")
        text = helm("upgrade", "berth", CHART, *flags, values=values, cluster=cluster)
        objects = list(filter(None, yaml.safe_load_all(json.loads(text)["manifest"])))
        for each in objects:  # each rendering makes a certificate of its own
            if each["kind"] == "Secret":
                del each["data"], each["metadata"]["annotations"]
            for webhook in each.get("webhooks", ()):
                del webhook["clientConfig"]["caBundle"]
        return objects

    install(cluster, VALUES, chart=released / "charts/berth")
    old_defaults = yaml.safe_load((released / "charts/berth/values.yaml").read_text())
    same_user = {"podSecurityContext": old_defaults["podSecurityContext"]}
    new = {key: {"enabled": True} for key in ("webhook", "shadow", "elasticQuota", "gpuPacking")}
    for values in {}, new:
        expected = upgraded(values=VALUES | same_user | values)
        assert upgraded("--reuse-values", values=values) == expected


def test_the_plain_manifests_are_applied_over_the_old_ones(cluster, released, replicas):
    def bound():
        return sum("nodeName" in each["spec"] for each in cluster.api.list(PODS))

    cluster.api.create_all(gangs.nodes(3, cpu=16))
    kubectl(cluster, "create", "-f", released / "charts/berth/definitions")
    kubectl(cluster, "apply", "-k", released / "deploy")
    replicas.roll_out()
    kubectl(cluster, "apply", "-f", released / "examples/reservation.yaml")
    checkout = reservation("checkout")
    until(lambda: status_of(cluster, checkout).get("phase") == "Succeeded", "the example")
    before = stored(cluster)

    kubectl(cluster, "apply", "-k", ROOT / "deploy")
    replicas.roll_out()
    kubectl(cluster, "delete", "configmap", "berth", f"--namespace={NAMESPACE}")
    assert [each.exit_code for each in replicas.stopped.values()] == [0, 0]
    kubectl(cluster, "apply", "-f", released / "examples/gang.yaml")
    until(lambda: bound() == 5, "the old example of a gang")
    assert [name_of(each) for each in cluster.api.list(NAME_LEASES)] == ["berth.berth"]
    assert_kept(cluster, before)

    kubectl(cluster, "apply", "--server-side", "--force-conflicts", "-f", CHART / "definitions")
    assert stored(cluster).keys() >= before.keys()
    assert_kept(cluster, {uid: e for uid, e in before.items() if "versions" not in e["spec"]})
