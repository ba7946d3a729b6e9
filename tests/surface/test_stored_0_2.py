"""The formats that 0.2.0 added still open. test_stored.py says where the samples come from."""

import copy
import json
from collections import Counter
from pathlib import Path

import msgspec
import pytest

from scheduler.cli.explaining.setup import among
from scheduler.kube.leader.lease import ELECTION, Lease
from scheduler.model.nomination import node_kept_for
from scheduler.offline.admission.inventory import Inventory
from scheduler.offline.diagnosis.ranking import recorded
from scheduler.offline.inputs.files import read_files
from scheduler.offline.kinds import FOR_DEFAULTS, watched_by
from scheduler.offline.run import OfflineRun
from scheduler.plugins import BUILT_IN
from scheduler.sdk.testing import Cluster, pod
from tests.support import devices, gangs
from tests.support.harness import configuration, decode

SNAPSHOT = Path(__file__).parent / "stored/0.2.0/snapshot.json"
ITEMS = json.loads(SNAPSHOT.read_text())["items"]
RECORDS = json.loads(SNAPSHOT.with_name("records.json").read_text())
SETTINGS = configuration([BUILT_IN["ElasticQuota"]]).settings
HISTORY = "kube-scheduler-simulator.sigs.k8s.io/result-history"


def stored(kind, name, objects=ITEMS):
    (found,) = (e for e in objects if (e["kind"], e["metadata"]["name"]) == (kind, name))
    return copy.deepcopy(found)


class Restarted(Cluster):
    """A new scheduler at the time of the snapshot, on its objects less the pending pods."""

    def __init__(self):
        self._run = OfflineRun(SETTINGS, epoch=read_snapshot().now)
        for each in ITEMS:
            if each["kind"] != "Pod" or "nodeName" in each["spec"]:
                self._run.store.put(copy.deepcopy(each))


def read_snapshot():
    return Inventory(read_files([SNAPSHOT]), [*FOR_DEFAULTS, *watched_by(SETTINGS)])


def test_the_snapshot_opens_whole():
    inventory = read_snapshot()
    assert (inventory.notes, inventory.skipped) == ([], Counter())
    assert len(inventory.objects) == len(ITEMS)


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        *[("Reservation", name) for name in ("shared", "used", "displaced", "large")],
        *[("PodGroup", name) for name in ("train", "serve", "volcano", "broken")],
        *[("ElasticQuota", name) for name in ("ml", "web")],
        *[("ResourceClaim", name) for name in ("half", "extended-extended-resources-c775e772")],
    ],
)
def test_a_status_stands_after_a_restart(kind, name):
    before = stored(kind, name)
    with Restarted() as cluster:
        cluster.advance(5)
        assert cluster.get(before)["status"] == before["status"]


@pytest.mark.parametrize(("memory", "node_name"), [("40Gi", "a"), ("41Gi", None)])
def test_a_share_of_a_device_stays_taken(memory, node_name):
    with Restarted() as cluster:
        cluster.add(*devices.with_claim("next", devices.wanted(memory=memory)))
        assert cluster.node_of("next") == node_name


def test_a_failed_member_gives_its_gang_a_hold_again():
    on_its_node = {"cpu": 2, "nodeSelector": {"kubernetes.io/hostname": "b"}}
    with Restarted() as cluster:
        cluster.add(pod("stranger", **on_its_node))
        cluster.add(*gangs.members("broken", [2], **on_its_node))
        assert (cluster.node_of("stranger"), cluster.node_of("broken-2")) == (None, "b")


def test_a_preemptors_nomination_is_kept_and_that_of_a_wait_is_not():
    pods = stored("Pod", "urgent"), stored("Pod", "waiter", RECORDS)
    assert [each["status"]["nominatedNodeName"] for each in pods] == ["d", "a"]
    assert [node_kept_for(decode(each)) for each in pods] == ["d", ""]


@pytest.mark.parametrize(("name", "feasible"), [("recorded", 4), ("half", 1)])
def test_explain_reads_a_recorded_decision(name, feasible):
    answer = recorded(decode(stored("Pod", name, RECORDS)))
    assert (answer.node, answer.feasible) == ("a", feasible)


def test_the_history_of_a_pod_over_its_quota_is_continued():
    greedy = stored("Pod", "greedy", RECORDS)
    earlier = json.loads(greedy["metadata"]["annotations"][HISTORY])
    with Restarted() as cluster:
        cluster.add(greedy)
        now = cluster.get(greedy)
    assert now["status"]["conditions"][0]["reason"] == "OverQuota"
    assert json.loads(now["metadata"]["annotations"][HISTORY])[:-1] == earlier != []


def test_the_lease_of_a_scheduler_name_leads_to_its_election():
    name, election = (
        msgspec.convert(stored("Lease", each, RECORDS), Lease) for each in ("berth.berth", "berth")
    )
    assert name.annotations[ELECTION] == "{namespace}/{name}".format(**election.metadata)
    assert name.spec.holder_identity == election.spec.holder_identity != ""


def test_explain_reads_the_charts_copy_of_the_configuration():
    setup = among([stored("ConfigMap", "berth-explain", RECORDS)], "berth")
    assert setup.origin == "profile berth in ConfigMap berth-system/berth-explain"
    assert "ElasticQuota" in setup.settings.profiles[0].plugins
