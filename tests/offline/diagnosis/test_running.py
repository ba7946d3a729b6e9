"""Answers from inside a running scheduler."""

import asyncio
from contextlib import asynccontextmanager

import msgspec

from scheduler.offline.diagnosis import running
from scheduler.offline.diagnosis.running import Explainer
from scheduler.sdk import AboutRejection, Plugin, Rejected, Wait, hook
from scheduler.sdk.testing import Cluster, node, pod
from tests.plugins.reservation.bookings import reservation
from tests.support.explaining import asked, gang

TAINTS = [{"key": "gpu", "effect": "NoSchedule"}]
NODES = node("a"), node("b", cpu=8, taints=TAINTS)
BUSY = pod("db", nodeName="a", cpu=2)


def explained(cluster, *manifests):
    run = cluster._run
    explainer, uids = (
        Explainer(run.scheduler),
        [cluster.get(e)["metadata"]["uid"] for e in manifests],
    )
    tasks = [run.loop.create_task(explainer.explain(uid)) for uid in uids]
    cluster.advance(1)
    answers = [each.result() for each in tasks]
    return answers if len(answers) > 1 else answers[0]


def test_a_pending_pod_gets_the_commands_answer():
    subject = pod("p", cpu=3)
    with Cluster(*NODES, BUSY, subject) as cluster:
        answer = explained(cluster, subject)
    of_command = msgspec.to_builtins(asked(subject, *NODES, BUSY))
    for key in "headline", "state", "rejections", "nearest", "suggestions", "missing":
        assert answer[key] == of_command[key]
    assert (len(answer["suggestions"]), answer["nearest"][0]["pods"]) == (2, ["default/db"])


def test_it_sees_the_hold_that_the_scheduler_really_has():
    members, subject = gang(2, 2, cpu=2), pod("p", cpu=1)
    with Cluster(node("a"), BUSY, *members) as cluster:
        cluster.add(subject)
        answer, of_member = explained(cluster, subject, members[0])
    assert answer["headline"] == "default/p is kept out of room that is held for gang default/job."
    assert (answer["held"][0]["nodes"], answer["missing"]) == (["a"], [])
    assert of_member["peers"] == {"gang": "default/job", "pods": 2, "fitting": 1}
    assert "not against the gang's own rules" in of_member["missing"][0]


def test_a_pod_that_waits_on_permit_is_not_said_to_fit():
    class Approval(Plugin):
        def permit(self, cycle, node):
            return Wait(60)

    with Cluster(node("a"), pod("p", cpu=4), plugins=[Approval]) as cluster:
        answer = explained(cluster, pod("p"))
    assert answer["headline"].endswith("waits to be bound to a: it waits on Permit for Approval.")
    assert (answer["state"], answer["waiting"], answer["node"]) == ("pending", True, "a")


def test_a_gated_pod_is_not_said_to_fit():
    with Cluster(node("a"), pod("p", schedulingGates=[{"name": "later"}])) as cluster:
        answer = explained(cluster, pod("p"))
    assert (answer["state"], answer["missing"]) == ("pending", [])
    assert answer["causes"] == ["It is held back by SchedulingGates."]
    assert answer["suggestions"][0]["changes"] == ["remove the schedulingGates"]


def test_a_bound_pod_with_one_feasible_node_shows_why_the_others_are_out():
    with Cluster(*NODES, pod("p", cpu=4)) as cluster:
        answer = explained(cluster, pod("p"))
    assert (answer["state"], answer["node"], answer["feasible"]) == ("bound", "a", 1)
    assert answer["nearest"][0]["details"] == ["has the taint gpu:NoSchedule"]


def test_a_pod_of_another_scheduler_has_no_answer():
    with Cluster(*NODES, pod("p", nodeName="a", schedulerName="other")) as cluster:
        assert explained(cluster, pod("p")) is None


def test_a_standby_answers_and_says_what_it_cannot_know(monkeypatch):
    monkeypatch.setattr(running.Scheduler, "open", lambda _: None)
    with Cluster(*NODES, BUSY, pod("p", cpu=3)) as cluster:
        answer = explained(cluster, pod("p"))
    assert answer["headline"] == "default/p cannot be scheduled, based on partial information."
    assert answer["nearest"][0]["lacks"] == {"cpu": 1000}
    assert answer["missing"][0].startswith("This replica is a standby")


def test_a_standby_knows_the_room_of_a_reservation(monkeypatch):
    monkeypatch.setattr(running.Scheduler, "open", lambda _: None)
    status = {"phase": "Available", "nodeName": "a", "allocatable": {"cpu": "3"}}
    with Cluster(node("a"), reservation(cpu=3, status=status), pod("p", cpu=2)) as cluster:
        assert explained(cluster, pod("p"))["held"][0]["owner"].startswith("Reservation ")


def test_nothing_in_the_scheduler_changes():
    class Doubles(Plugin):
        def transform_pod(self, pod):
            return pod.replace(requests={"cpu": 2 * pod.requests["cpu"]})

    def state():
        scheduler, samples = cluster._run.scheduler, cluster._run.registry.collect()
        counts = [s for each in samples for s in each.samples if s.name.endswith("_count")]
        (entry,) = scheduler.queue
        amounts = scheduler.objects.real_amounts(entry.pod)
        return counts, scheduler.chance.getstate(), scheduler.cache.version, amounts

    with Cluster(node("a"), node("b"), pod("p", cpu=3), transformers=[Doubles]) as cluster:
        before = state()
        (suggestion,) = explained(cluster, pod("p"))["suggestions"]
        assert suggestion["changes"] == ["lower the cpu request from 3 to 2"]
        assert state() == before


def test_plugins_are_asked_about_the_nearest_nodes_only():
    class Counts(Plugin):
        def filter_nodes(self, cycle, nodes):
            return {Rejected("full"): nodes.free("cpu") < cycle.pod.requests["cpu"]}

        @hook
        def explain(self, question):
            if isinstance(question, AboutRejection):
                names.append(question.node.name)

    names, nodes = [], [node(f"n{n}", cpu=f"{1000 + n}m") for n in range(300)]
    with Cluster(
        *nodes, node("z", cpu=9, taints=TAINTS), pod("p", cpu=5), plugins=[Counts]
    ) as cluster:
        answer = explained(cluster, pod("p"))
    assert len(names) == 99
    assert [each["node"] for each in answer["nearest"]] == ["z", "n299", "n298"]


def test_a_large_gang_is_tried_in_part_and_the_answer_says_so(monkeypatch):
    monkeypatch.setattr(running, "MOST_MEMBERS", 2)
    members = gang(3, 3, cpu=2)
    with Cluster(node("a"), *members) as cluster:
        answer = explained(cluster, members[0])
    assert answer["missing"][0].startswith("Only 2 of the gang's 3 pending members were tried")
    assert "is pending. Its scheduler says: gang default/job" in answer["headline"]


def test_pods_are_bound_between_the_turns_of_one_answer():
    class Arrives(Plugin):
        def pre_filter(self, cycle):
            seen.append(cycle.pod.name)
            if seen == ["p"] and is_asking:
                cluster._run.store.put(pod("q"))

    seen, is_asking = [], False
    with Cluster(*NODES, BUSY, pod("p", cpu=3), plugins=[Arrives]) as cluster:
        seen, is_asking = [], True
        explained(cluster, pod("p"))
    assert seen[:3] == ["p", "q", "p"]


def test_the_scheduler_is_never_paused_for_a_prefetch_call():
    class Prices(Plugin):
        @hook
        def prefetch_key(self, pod):
            return pod.requests["cpu"]  # so each suggestion needs a call of its own

        @hook
        async def prefetch(self, key):
            events.append(key)
            await asyncio.sleep(0.01)

    @asynccontextmanager
    async def paused():
        async with pause():
            before = len(events)
            yield
            assert len(events) == before

    events = []
    with Cluster(*NODES, BUSY, pod("p", cpu=3), plugins=[Prices]) as cluster:
        cluster.advance(1)
        events.clear()
        pause, cluster._run.scheduler.paused = cluster._run.scheduler.paused, paused
        of_pending, of_bound = explained(cluster, pod("p"), BUSY)
    assert (len(of_pending["suggestions"]), of_bound["state"]) == (2, "bound")
    assert events == [3000, 2000, 2000]
