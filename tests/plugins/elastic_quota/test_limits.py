"""Only limits refuse a pod."""

import pytest

from scheduler.sdk import Hold, Plugin, Pod
from scheduler.sdk.testing import node, pod
from tests.support import gangs
from tests.support.quotas import (
    GPU,
    Q,
    condition,
    gone,
    gpu_nodes,
    in_gang,
    quota,
    reasons,
    running,
    team,
    with_quotas,
)

OVER, NO_NODE = "OverQuota", "Unschedulable"


def test_idle_room_is_usable_up_to_the_max_and_the_message_has_the_figures():
    pods = team("a", 4)
    with with_quotas(*gpu_nodes(3), quota("a", 1, 3), quota("b", 5), *pods) as cluster:
        assert running(cluster, pods) == 3
        reason, message = condition(cluster, pods[3])
        assert reason == OVER
        assert (
            f"a/a uses 3 of its max of 3 {GPU}, and the pod needs 1 (borrowed: 2 by a/a)" in message
        )


def test_a_resource_that_the_max_does_not_name_is_unlimited():
    pods = team("a", 2, gpus=0, cpu=1, memory="7Gi")
    with with_quotas(node("n"), quota("a", max={"cpu": 2}), *pods) as cluster:
        assert running(cluster, pods) == 2


def test_an_ancestors_max_counts_all_below_it_also_after_a_change_of_parent():
    tree = quota("d", max=3, is_parent=True), quota("a", parent="d"), quota("b", parent="d")
    first, second = team("a", 2), team("b", 3)
    with with_quotas(*gpu_nodes(4), *tree, *first) as cluster:
        cluster.add(*second)
        assert running(cluster, second) == 1
        assert "(borrowed: 2 by a/a, 1 by b/b)" in condition(cluster, second[2])[1]
        cluster.add(quota("a"))
        assert running(cluster, second) == 3


def test_terminating_pods_and_those_of_other_schedulers_count():
    [leaving], [foreign] = team("a", 1, nodeName="n0"), team("a", [1], nodeName="n0")
    foreign["spec"]["schedulerName"] = "other"
    leaving["metadata"]["deletionTimestamp"] = "2030-01-07T09:00:00Z"
    pods = team("a", [2])
    with with_quotas(*gpu_nodes(2), quota("a", max=2), leaving, foreign, *pods) as cluster:
        assert reasons(cluster, pods) == [OVER]
        cluster.delete(leaving)
        assert running(cluster, pods) == 1


def test_a_pod_that_is_nominated_to_another_node_counts():
    [victim] = team("a", 1, 2, nodeName="n0", priority=-1)
    victim["metadata"]["deletionTimestamp"] = "2030-01-07T09:00:00Z"
    [nominee], late = team("a", [1], 2), team("a", [2], preemptionPolicy="Never")
    with with_quotas(*gpu_nodes(1), quota("a", max=4), victim) as cluster:
        cluster._run.writer.request = _accept  # the victim stays
        cluster.add(nominee)
        assert cluster.get(nominee)["status"]["nominatedNodeName"] == "n0"
        cluster.add(node("small", resources={GPU: 1}), *late)
        assert reasons(cluster, late) == [OVER]


async def _accept(*_, **__):
    return b"{}"


def test_held_room_counts_until_the_hold_ends():
    class Holder(Plugin):
        def background(self):
            held = Pod(name="h", namespace="a", uid="h", requests={GPU: 1})
            terms = Hold("a job", priority=0, until=self.handle.now() + 60)
            self.handle.hold(self, held, "n0", terms=terms)

    with with_quotas(*gpu_nodes(2), quota("a", max=1), plugins=[Holder]) as cluster:
        cluster.add(*(pods := team("a", 1)))
        assert not running(cluster, pods)
        cluster.advance(61)
        assert running(cluster, pods) == 1


def test_lowering_the_max_evicts_nothing_and_raising_it_wakes_the_pods():
    pods = team("a", 5)
    with with_quotas(*gpu_nodes(3), quota("a", max=3), *pods) as cluster:
        cluster.add(quota("a", max=1))
        cluster.advance(600)
        assert running(cluster, pods) == 3
        cluster.add(quota("a", max=5))
        assert running(cluster, pods) == 5


def test_an_unlent_min_is_kept_for_its_owner():
    pods, owners = team("a", 4), team("b", 3)
    with with_quotas(*gpu_nodes(2), quota("a"), quota("b", 3, lends=False), *pods) as cluster:
        assert running(cluster, pods) == 1
        assert "3 more are kept for quotas that do not lend" in condition(cluster, pods[1])[1]
        cluster.add(*owners)
        assert (running(cluster, pods), running(cluster, owners)) == (1, 3)


def test_non_preemptible_pods_must_fit_the_min():
    pinned, others = team("a", 3, labels={f"{Q}preemptible": "false"}), team("a", [3])
    with with_quotas(*gpu_nodes(2), quota("a", 2), *pinned, *others) as cluster:
        assert (running(cluster, pinned), running(cluster, others)) == (2, 1)
        assert (
            "non-preemptible pods of quota a/a use 2 of its min" in condition(cluster, pinned[2])[1]
        )


@pytest.mark.parametrize("size", [4, 40])
def test_a_gang_is_judged_whole_and_holds_no_room_while_only_a_limit_stops_it(size):
    [earlier], gang = team("a", ["x"], nodeName="n0"), team("a", size, **in_gang(size))
    with with_quotas(*gpu_nodes(size), quota("a", max=size), earlier, *gang) as cluster:
        cluster.advance(30)
        assert set(reasons(cluster, gang)) == {OVER}
        assert not gangs.holds(cluster)
        cluster.delete(earlier)
        cluster.advance(30)
        assert running(cluster, gang) == size


def reservation(cpu, name="r"):
    made = gangs.reservation(0)
    made["metadata"]["name"] = name
    template = {"metadata": {"namespace": "a"}, "spec": pod("", cpu=cpu)["spec"]}
    made["spec"] |= {"template": template, "allocateOnce": False}
    return made


def test_a_reservation_is_charged_once():
    owners = team("a", 3, gpus=0, cpu=1, labels={"team": "ml"})
    stranger = team("a", ["x"], gpus=0, cpu=1)
    with with_quotas(node("n"), node("m"), quota("a", max={"cpu": 2}), reservation(2)) as cluster:
        cluster.add(*stranger, *owners)
        assert (running(cluster, stranger), running(cluster, owners)) == (0, 2)
        assert reasons(cluster, [*stranger, owners[2]]) == [OVER, OVER]


def test_an_owner_is_charged_for_what_its_reservation_does_not_cover():
    [owner] = team("a", 1, gpus=0, cpu=2, labels={"team": "ml"})
    nodes, limit = [node(name, cpu=2) for name in "nm"], quota("a", max={"cpu": 3})
    with with_quotas(*nodes, limit, reservation("1500m"), reservation("1500m", "s")) as cluster:
        cluster.add(owner)
        assert reasons(cluster, [owner]) == [OVER]


def test_a_reservation_beyond_the_max_waits():
    with with_quotas(node("n"), quota("a", max={"cpu": 1}), made := reservation(2)) as cluster:
        assert condition(cluster, made)[0] == OVER
        cluster.add(quota("a", max={"cpu": 2}))
        assert cluster.get(made)["status"]["nodeName"] == "n"


def test_only_as_many_pods_ask_for_nodes_as_the_max_could_run():
    pods = team("a", 6)
    with with_quotas(*gpu_nodes(1), quota("a", max=4), *pods) as cluster:
        assert reasons(cluster, pods[2:]) == [NO_NODE, NO_NODE, OVER, OVER]
        cluster.delete(pods[2])
        cluster.advance(2)
        assert reasons(cluster, pods[3:]) == [NO_NODE, NO_NODE, OVER]
        cluster.add(node("cpus"), *team("a", ["x"], nodeName="cpus"))
        cluster.advance(2)
        assert reasons(cluster, pods[3:]) == [NO_NODE, OVER, OVER]


def test_a_pod_that_asks_for_no_node_still_takes_one_that_fits():
    misfits, [fitting] = team("a", 2, nodeSelector={"no": "such"}), team("a", [2])
    with with_quotas(node("cpus"), quota("a", max=2), *misfits, fitting) as cluster:
        assert reasons(cluster, [fitting]) == [OVER]
        cluster.add(*gpu_nodes(1))
        assert running(cluster, [fitting]) == 1


def attempts(cluster):
    name = "scheduler_schedule_attempts_total"
    return cluster.metric(name, profile="berth", result="unschedulable")


def test_a_deletion_retries_only_the_pods_that_can_then_run():
    pods = team("a", 200)
    with with_quotas(*gpu_nodes(4), quota("a", max=3), *pods) as cluster:
        cluster.advance(20)
        before = attempts(cluster)
        cluster.delete(*pods[:2])
        cluster.advance(20)
        assert running(cluster, pods[3:5]) == 2
        assert attempts(cluster) <= before + 2


def test_a_pod_that_fits_no_node_passes_its_turn_on():
    [first], misfits = team("a", ["x"]), team("a", 3, nodeSelector={"no": "such"})
    with with_quotas(*gpu_nodes(1), quota("a", max=1), first, *misfits) as cluster:
        cluster.add(*(last := team("a", [3])))
        cluster.delete(first)
        assert running(cluster, last) == 1


def test_a_higher_priority_gets_under_the_max_by_evicting_its_own_team_on_any_node():
    low, other = team("a", 2, nodeName="n0"), team("b", 1, nodeName="n1", priority=-1)
    urgent = team("a", [2], priority=9, nodeSelector={"kubernetes.io/hostname": "n1"})
    with with_quotas(
        *gpu_nodes(2), quota("a", max=2), quota("b"), *low, *other, *urgent
    ) as cluster:
        assert (running(cluster, urgent), len(gone(cluster, low + other))) == (1, 1)
        assert not gone(cluster, other)


def test_a_gang_gives_up_its_hold_once_only_a_limit_stops_it():
    others, gang = team("none", 1), team("a", 2, **in_gang(2))
    with with_quotas(*gpu_nodes(1), quota("a", max=2), *others) as cluster:
        cluster.add(*gang)
        cluster.advance(5)
        assert gangs.holds(cluster)
        cluster.add(quota("a", max=1))
        cluster.advance(5)
        assert not gangs.holds(cluster)


IN_A_RACK = {"scheduler.berth/gang-topology-required": "rack"}


@pytest.mark.parametrize(
    ("size", "annotations"), [(4, {}), (40, {}), (4, IN_A_RACK)], ids=["few", "many", "in a rack"]
)
def test_a_gang_is_over_its_limit_also_if_room_runs_out_first(size, annotations):
    gang = team("a", size, annotations=in_gang(size)["annotations"] | annotations)
    nodes = gpu_nodes(1, labels={"rack": "1"})
    with with_quotas(*nodes, quota("a", max=size - 1), *gang) as cluster:
        cluster.advance(30)
        assert set(reasons(cluster, gang)) == {OVER}
        assert f"and the {size} pods need {size}" in condition(cluster, gang[0])[1]
        cluster.add(quota("a", max=size))
        cluster.advance(30)
        assert set(reasons(cluster, gang)) == {NO_NODE}


@pytest.mark.parametrize("gpus", [1, 8], ids=["without room", "with room"])
def test_a_gang_that_spans_quotas_is_judged_at_their_parent(gpus):
    quotas = [quota("org", max=4, is_parent=True), *(quota(each, parent="org") for each in "ab")]
    gang = team("a", 2, **in_gang(4)) + team("a", [2, 3], labels={f"{Q}name": "b"}, **in_gang(4))
    with with_quotas(*gpu_nodes(1, gpus), *quotas, *team("b", 1)) as cluster:
        cluster.add(*gang)
        cluster.advance(30)
        assert set(reasons(cluster, gang)) == {OVER}
        figures = f"uses 1 of its max of 4 {GPU}, 2 more are planned for pending pods, and the 2"
        assert figures in condition(cluster, gang[0])[1]
        cluster.delete(*team("b", 1))
        cluster.advance(30)
        assert running(cluster, gang) == (4 if gpus == 8 else 0)
        assert gpus == 8 or set(reasons(cluster, gang)) == {NO_NODE}
