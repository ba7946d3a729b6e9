"""The `explain` hook of a user's plugin."""

import asyncio
import json

import pytest

from examples.plugins.same_tier import SameTier
from scheduler.offline.diagnosis.cluster import as_pod
from scheduler.offline.diagnosis.inquiry import about_recorded
from scheduler.sandbox.manifests import node, pod
from scheduler.sdk import (
    AboutData,
    AboutPod,
    AboutRejection,
    Edit,
    Explanation,
    Plugin,
    Rejected,
    hook,
)
from tests.support.explaining import asked, inquiry, patched


def test_the_example_plugin_gives_figures_and_advice_that_works():
    subject = pod("p", labels={"tier": "gold"})
    nodes, plugins = [node("a", labels={"tier": "silver"})], [SameTier]
    answer = asked(subject, *nodes, plugins=plugins)
    (suggestion,) = answer.suggestions
    assert answer.nearest[0].details == ["is of the tier silver"]
    assert suggestion.changes == ["set the label tier=silver"]
    assert asked(patched(subject, suggestion.patch), *nodes, plugins=plugins).node == "a"


def test_a_plugin_reads_its_data_first_in_place_of_its_background_work():
    class Polls(Plugin):
        closed = ()

        def background(self): ...

        def filter(self, cycle, node):
            return Rejected("closed") if node.name in self.closed else None

    class Reads(Polls):
        @hook
        async def explain(self, question):
            if isinstance(question, AboutData):
                self.closed = ("a",)
                return Explanation(notes=["Read."])
            return None

    blind, informed = (asked(pod("p"), node("a"), plugins=[each]) for each in (Polls, Reads))
    assert (blind.state, blind.notes) == ("fits", ["The background work of Polls did not run."])
    assert (informed.state, informed.notes) == ("pending", ["Read."])


def test_a_planner_says_which_pods_belong_together():
    class Teams(Plugin):
        def plan(self, cycle): ...

        @hook
        def explain(self, question):
            if isinstance(question, AboutPod):
                return Explanation(gang=question.pod.labels.get("team", ""))
            return None

    first, second = (pod(name, cpu=3, labels={"team": "ml"}) for name in "pq")
    peers = asked(first, second, pod("r"), node("a"), plugins=[Teams]).peers
    assert (peers.gang, peers.pods, peers.fitting) == ("ml", 2, 1)


def test_plugins_say_what_they_did_for_a_pod_whose_decision_was_recorded():
    class Bills(Plugin):
        @hook
        def explain(self, question):
            return Explanation(notes=[f"{question.pod} is billed."])

    annotations = {
        "scheduler.berth/decision": json.dumps({"node": "a", "feasible": 1}),
        "scheduling.koordinator.sh/reservation-allocated": json.dumps({"name": "spare"}),
    }
    bound = as_pod(pod("p", nodeName="a", schedulerName="other", annotations=annotations))
    answer = asyncio.run(about_recorded(bound, inquiry(plugins=[Bills]).settings, 0))
    assert (answer.reservation, answer.notes) == ("spare", ["default/p is billed."])


FAULTS = {
    "it raises": (lambda: 1 / 0, "ZeroDivisionError"),
    "it returns text": (lambda: "why", "not None or Explanation"),
    "details are no list": (lambda: Explanation(details="why"), "lists of text"),
    "an amount is text": (lambda: Explanation(lacks={"cpu": "1"}), "a whole number"),
    "an edit raises": (lambda: Explanation(edits=[Edit("fix it", lambda m: m["x"])]), "KeyError"),
    "an edit breaks the pod": (lambda: Explanation(edits=[Edit("fix it", dict.clear)]), "fix it"),
    "an edit names another scheduler": (
        lambda: Explanation(edits=[Edit("go", lambda m: m["spec"].update(schedulerName="x"))]),
        "UID, scheduler",
    ),
}


@pytest.mark.parametrize(("fault", "cause"), FAULTS.values(), ids=FAULTS)
def test_a_faulty_hook_costs_only_its_own_line(fault, cause):
    class Faulty(Plugin):
        def filter(self, cycle, node):
            return Rejected("no") if node.name == "a" else None

        @hook
        def explain(self, question):
            return fault() if isinstance(question, AboutRejection) else None

    answer = asked(pod("p", cpu=5), node("a", cpu=8), node("b"), plugins=[Faulty])
    details = {each.node: each.details for each in answer.nearest}
    assert details == {"a": ["fails Faulty: no"], "b": ["lacks 1 cpu"]}
    assert [each.changes for each in answer.suggestions] == [["lower the cpu request from 5 to 4"]]
    (note,) = answer.notes
    assert cause in note


def test_a_hook_that_hangs_is_not_waited_for_on_every_node():
    calls = []

    class Hangs(Plugin):
        timeouts = {"explain": 0.001}  # noqa: RUF012

        def filter(self, cycle, node):
            return Rejected("no")

        @hook
        async def explain(self, question):
            if isinstance(question, AboutRejection):
                calls.append(question.node.name)
                await asyncio.Event().wait()

    answer = asked(pod("p"), *(node(f"n{n}") for n in range(20)), plugins=[Hangs])
    assert len(calls) == 3
    assert 'plugin "Hangs": no answer within' in answer.notes[0]
