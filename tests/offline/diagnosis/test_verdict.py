"""The headline, beside what the pod's own scheduler says, and what is in the pod's way."""

import asyncio
import json
import time

import pytest

from scheduler.model.formats import format_time
from scheduler.model.nomination import WAITS_ON
from scheduler.offline.diagnosis.cluster import as_pod
from scheduler.offline.inputs.snapshot import Snapshot
from scheduler.sdk.testing import Cluster, node, pod
from tests.support.explaining import COMMAND, asked, explain, gang, inquiry, stored
from tests.support.harness import merged
from tests.support.specs import host_port

GPU = "nvidia.com/gpu"
TAINTED = node("a", taints=[{"key": "gpu", "effect": "NoSchedule"}])
NONE_OF_1 = "0/1 nodes are available:"


def reported(manifest, message, reason="Unschedulable", **status):
    condition = {"type": "PodScheduled", "status": "False", "reason": reason, "message": message}
    return merged(manifest, status={"conditions": [condition], **status})


def without_a_plugin(subject, *others):
    partial = inquiry(*others)
    partial.cluster.notes.append("Left out: Licence.")
    return asyncio.run(partial.about_pending([as_pod(stored(subject))]))


def screen(answer, capsys):
    COMMAND.show(answer, "table")
    return " ".join(capsys.readouterr().out.split())


def test_a_hold_that_only_the_scheduler_knows_is_named():
    message = f"{NONE_OF_1} 1 node(s) had room held for gang ml/train. preemption: no."
    answer = asked(reported(pod("p"), message), node("a"))
    assert answer.headline == f"default/p is pending. Its scheduler says: {message}"
    assert (answer.state, [each.owner for each in answer.held]) == ("pending", ["gang ml/train"])
    assert "it would fit on a" in answer.missing[0]


@pytest.mark.parametrize(("priority", "is_partial"), [(0, True), (1, False)])
def test_a_hold_that_keeps_out_another_pod_makes_the_picture_partial(priority, is_partial):
    other = reported(pod("q"), f"{NONE_OF_1} 1 node(s) had room held for gang ml/a (repair).")
    answer = asked(pod("p", priority=priority), node("a"), other)
    assert answer.headline.endswith("would go to a, based on partial information.") == is_partial
    assert ("held for gang ml/a (repair)" in "".join(answer.missing)) == is_partial


def test_the_room_of_a_failed_member_is_known_to_be_held(tmp_path):
    first, second = gang(2, 2, cpu=4)
    with Cluster(node("a"), node("b"), first, second, pod("p", cpu=1)) as cluster:
        cluster.patch(first, {"status": {"phase": "Failed"}})
        cluster.advance(5)
        Snapshot(cluster.now, list(cluster._run.store.objects.values())).save(tmp_path / "s.json")
    answer = json.loads(explain("p", "--snapshot", tmp_path / "s.json", "-o", "json").stdout)
    assert "kept out of room that is held for gang default/job (repair)" in answer["headline"]


def test_no_advice_is_given_against_a_reason_that_is_not_understood():
    answer = without_a_plugin(reported(pod("p"), f"{NONE_OF_1} no licence is free."), TAINTED)
    assert answer.headline.endswith("no licence is free.")
    assert answer.suggestions == []
    assert "No change is suggested" in answer.missing[-1]


def test_advice_on_a_partial_picture_says_so_in_both_places(capsys):
    shown = screen(without_a_plugin(pod("p"), TAINTED), capsys)
    assert shown.startswith(
        "default/p cannot be scheduled, based on partial information. "
        "What this answer does not know Left out: Licence."
    )
    assert "This might let it run, but information is missing 1. tolerate" in shown


@pytest.mark.parametrize("words", ["taint(s)", "taint {gpu: }"])
def test_a_scheduler_that_agrees_leaves_the_answer_whole(words):
    message = f"0/7 nodes are available: 7 node(s) had untolerated {words}. preemption: no."
    answer = asked(reported(pod("p"), message), TAINTED)
    assert (answer.headline, answer.missing) == ("default/p cannot be scheduled.", [])
    assert answer.suggestions


def test_preemption_is_not_promised_if_the_scheduler_has_refused_it():
    subject = reported(pod("p", cpu=4, priority=9), f"{NONE_OF_1} 1 Insufficient cpu. Vetoed.")
    answer = asked(subject, node("a"), pod("low", nodeName="a", cpu=1))
    assert answer.headline.endswith("Vetoed.")
    assert "it would preempt" in answer.missing[0]


WAITS = {
    "on Permit": reported(
        pod("w", cpu=3), "waiting for Approval", "WaitingOnPermit", nominatedNodeName="a"
    ),
    "in PreBind, after a failure": reported(
        pod("w", cpu=3, annotations={WAITS_ON: "a"}), "long ago", nominatedNodeName="a"
    ),
}


@pytest.mark.parametrize("waiting", WAITS.values(), ids=WAITS)
def test_a_waiting_pod_is_not_said_to_fit_and_has_its_room(waiting):
    own = asked(waiting, node("a"), node("b", cpu=8))
    assert (own.state, own.waiting, own.node) == ("pending", True, "a")
    assert own.headline.startswith("default/w waits to be bound to a: ")
    assert "long ago" not in own.headline
    other = asked(pod("p", cpu=2), node("a"), waiting)
    assert (other.state, other.nearest[0].pods) == ("pending", ["default/w"])
    assert other.causes[0].startswith("default/w has been assigned to a, and waits")


def test_only_as_many_pods_as_would_make_room_are_in_the_way():
    pods = [pod(name, nodeName="a", cpu=cpu) for name, cpu in [("x", 1), ("y", 2), ("z", "500m")]]
    nearest = asked(
        pod("p", cpu=3), node("a"), node("b", cpu=1), pod("q", nodeName="b", cpu=1), *pods
    )
    assert [each.pods for each in nearest.nearest] == [["default/y", "default/x"], []]


def test_the_pod_that_has_the_port_is_in_the_way():
    others = pod("q", nodeName="a", **host_port(80)), pod("r", nodeName="a", **host_port(81))
    assert asked(pod("p", **host_port(80)), node("a"), *others).nearest[0].pods == ["default/q"]


@pytest.mark.parametrize(("due_in", "state"), [(20, "terminating"), (-600, "stuck terminating")])
def test_a_victim_that_has_not_left_is_named(due_in, state, capsys):
    mark = {"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}
    victim = merged(
        pod("v", nodeName="a", cpu=4),
        metadata={"deletionTimestamp": format_time(time.time() + due_in)},
        status={"conditions": [mark]},
    )
    subject = merged(pod("p", cpu=4, priority=9), status={"nominatedNodeName": "a"})
    answer = asked(subject, node("a"), victim)
    assert answer.headline.endswith(f"nominated to a, and waits for default/v, which is {state}.")
    assert ("default/v is stuck: it was due" in screen(answer, capsys)) == (due_in < 0)


def partly_used(count):
    nodes = [node(f"n{n}", resources={GPU: 8}) for n in range(count)]
    return *nodes, *(pod(f"q{n}", nodeName=f"n{n}", resources={GPU: 1}) for n in range(count))


@pytest.mark.parametrize("size", [1, 3], ids=["a pod", "a gang"])
def test_a_training_job_hears_of_fragmentation_and_not_of_fewer_gpus(size):
    first, *others = (
        gang(size, size, resources={GPU: 8}) if size > 1 else [pod("p", resources={GPU: 8})]
    )
    tainted = merged(node("t", resources={GPU: 7}), spec=TAINTED["spec"])
    answer = asked(first, *others, *partly_used(3), tainted)
    assert (answer.fragmented, answer.nearest[0].pods) == ([GPU], ["default/q0"])
    assert answer.causes == [
        f"The cause is fragmentation: it needs 8 {GPU} on one node. "
        f"The nodes that could take it have 21 {GPU} free, but at most 7 on any one."
    ]
    assert answer.suggestions == []


def test_a_full_cluster_is_not_called_fragmented():
    answer = asked(pod("p", resources={GPU: 8}), *partly_used(1))
    assert (answer.fragmented, answer.suggestions) == ([], [])
    assert "1 node could take it if other pods left" in answer.causes[0]
