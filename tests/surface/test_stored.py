"""What a release stored must open in every later one.

The samples in stored/ come from real clusters, a folder for each release. `berth snapshot` wrote
each snapshot, with the statuses and annotations that `berth run` had left, and records.json has
what a snapshot omits. tests/upgrade/record.py makes both. In the further snapshots of 0.2.0, a
version that the cluster did not serve was added by hand.
"""

import asyncio
import copy
import hashlib
import json
from collections import Counter
from pathlib import Path

import pytest

from scheduler.offline.admission.inventory import Inventory
from scheduler.offline.diagnosis.ranking import recorded
from scheduler.offline.inputs.files import read_files
from scheduler.offline.kinds import FOR_DEFAULTS, watched_by
from scheduler.offline.simulation.simulation import simulate
from scheduler.plugins import BUILT_IN
from scheduler.sdk import Kind, Object, decoder_for
from scheduler.sdk.testing import Cluster, pod
from tests.support.explaining import inquiry
from tests.support.harness import configuration, decode
from tests.support.simulating import report_of

SAMPLES = Path(__file__).with_name("stored")
SNAPSHOT, RECORDS = SAMPLES / "0.1.0/snapshot.json", SAMPLES / "0.1.0/records.json"
WITH_DEVICES = SAMPLES / "0.2.0/snapshot-devices-quotas.json"
ITEMS = json.loads(SNAPSHOT.read_text())["items"]
EXPLAINED, GIANT = json.loads(RECORDS.read_text())
NOTE = "A plugin watches Secrets, which a snapshot never holds."
HISTORY = "kube-scheduler-simulator.sigs.k8s.io/result-history"


def test_a_sample_is_never_edited():
    lines = (SAMPLES / "SHA256SUMS").read_text().splitlines()
    pinned = {SAMPLES / name: digest for digest, name in map(str.split, lines)}
    found = {each: hashlib.sha256(each.read_bytes()).hexdigest() for each in SAMPLES.glob("*/*")}
    assert found == pinned, "users have such data: restore the file, and put a new sample beside it"


def built_in_kinds():
    args = {"LoadAwareScheduling": {"source": "NodeMetric"}}
    return *FOR_DEFAULTS, *watched_by(configuration(BUILT_IN.values(), args).settings)


def test_every_kind_that_a_snapshot_can_hold_is_in_a_sample():
    samples = [json.loads(each.read_text()) for each in SAMPLES.glob("*/snapshot*.json")]
    held = {(each["apiVersion"], each["kind"]) for sample in samples for each in sample["items"]}
    assert {(kind.api_version, kind.name) for kind in built_in_kinds()} - held == set()


def without_nulls(fields):
    return {name: value for name, value in fields.items() if value is not None}


def test_the_snapshot_opens_whole():
    of_a_plugin = Kind("example.com/v1", "Window", "windows", decoder_for(Object))
    inventory = Inventory(read_files([SNAPSHOT]), [*built_in_kinds(), of_a_plugin])
    assert (inventory.now, inventory.notes, inventory.skipped) == (1798235991, [NOTE], Counter())
    whole = json.loads(SNAPSHOT.read_text(), object_hook=without_nulls)["items"]
    assert list(inventory.objects.values()) == whole


def test_the_snapshot_gives_the_same_result():
    report = report_of("-f", SNAPSHOT)
    assert {each["name"]: each["node"] for each in report["placed"]} == {
        "builder": "b",  # where the storage capacity is
        "db": "c",  # where its volume is
        "second-owner": "a",  # in what the first has left of their Reservation
        "train-2": "b",  # with a member that has succeeded, its gang is whole
        "urgent": "c",
    }
    assert [each["name"] for each in report["preempted"]] == ["spare"]  # `cache` has a budget
    assert [each["name"] for each in report["pending"]] == ["giant", "stranger"]
    assert NOTE in report["notes"]


def test_a_snapshot_with_devices_quotas_and_its_lists_gives_the_same_result():
    settings = configuration([BUILT_IN["ElasticQuota"]]).settings
    report = simulate(Inventory(read_files([WITH_DEVICES]), watched_by(settings)), settings)
    (placed,), (pending,) = report.placed, report.pending
    assert placed.devices == ["gpu.nvidia.com/a/gpu-2"]  # the first is taken, the second tainted
    assert (pending.name, "quota a/a" in pending.reason) == ("greedy", True)
    assert {each.name for each in report.quotas} == {"a", "b"}
    assert [each for each in report.left_out if each.what != "kind"] == []


def stored(kind, name):
    (found,) = (e for e in ITEMS if (e["kind"], e["metadata"]["name"]) == (kind, name))
    return copy.deepcopy(found)


def restarted():
    """Without the pending pods, which came when the scheduler had stopped."""
    placed = [each for each in ITEMS if each["kind"] != "Pod" or "nodeName" in each["spec"]]
    return Cluster(*placed, args={"Reservation": {"disableGarbageCollection": True}})


@pytest.mark.parametrize(
    ("kind", "name", "phase"),
    [
        ("Reservation", "large", "Pending"),
        ("Reservation", "shared", "Available"),
        ("Reservation", "used", "Succeeded"),
        ("Reservation", "expired", "Failed"),
        ("PodGroup", "train", "Pending"),
        ("PodGroup", "serve", "Running"),
    ],
)
def test_a_status_stands_after_a_restart(kind, name, phase):
    before = stored(kind, name)
    with restarted() as cluster:
        cluster.advance(5)
        after = cluster.get(before)["status"]
    assert after["phase"] == phase
    assert {field: after.get(field) for field in before["status"]} == before["status"]


def test_an_owner_is_found_in_its_reservation():
    assert asyncio.run(inquiry().about_bound(stored("Pod", "owner"))).reservation == "shared"
    with restarted() as cluster:
        assert cluster.view.free("a", "cpu") == 2000  # as a stranger it would leave 1000


@pytest.mark.parametrize(("is_namesake", "node_name"), [(False, "b"), (True, None)])
def test_a_member_that_succeeded_counts_only_under_its_own_pod_group(is_namesake, node_name):
    group = stored("PodGroup", "train")
    if is_namesake:
        group["metadata"]["uid"] = "another"
    with restarted() as cluster:
        cluster.add(group)
        cluster.add(stored("Pod", "train-2"))
        assert cluster.node_of("train-2") == node_name


def test_explain_reads_a_recorded_decision():
    answer = recorded(decode(EXPLAINED))
    assert (answer.node, answer.feasible) == ("b", 3)
    assert [(e.node, e.total, sum(e.scores.values())) for e in answer.ranking] == [
        ("b", 470, 470),
        ("a", 447, 447),
        ("c", 398, 398),
    ]


def test_a_history_of_attempts_is_continued():
    earlier = json.loads(GIANT["metadata"]["annotations"][HISTORY])
    with Cluster(stored("Node", "a"), GIANT) as cluster:
        history = json.loads(cluster.get(pod("giant"))["metadata"]["annotations"][HISTORY])
    assert history[:-1] == earlier != []
