"""Who gets a Reservation, and what that does to everyone else."""

import json

import pytest

from scheduler.plugins.reservation import Reservation
from scheduler.sandbox.manifests import node, pod
from scheduler.sdk import Plugin, Rejected, Wait
from scheduler.sdk.testing import Cluster
from tests.plugins.reservation.bookings import (
    ALLOCATED,
    GROUP,
    ORDER,
    WEB,
    home,
    owner,
    reservation,
    reusable,
    status,
    with_port,
)
from tests.support.harness import merged, reasons

SET = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "uid": "set"}
BY_LABEL = {"labelSelector": {"matchLabels": WEB}}
TAINTS = [{"key": "k", "effect": "NoSchedule"}]
NAMED_R = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["r"]}]}
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


@pytest.mark.parametrize(
    ("owners", "is_owner"),
    [
        ([{}], True),
        ([{"object": {"name": "owner", "namespace": "default", "kind": "Ignored"}}], True),
        ([{"object": {"uid": "me"}}], True),
        ([{"object": {"name": "owner", "namespace": "other"}}], False),
        ([{"controller": {**SET, "controller": True}}], True),
        ([{"controller": {**SET, "controller": False}}], False),
        ([{"controller": {**SET, "kind": "Deployment"}}], False),
        ([{"controller": {**SET, "namespace": "other"}}], False),
        ([{"labelSelector": {"matchExpressions": [{"key": "app", "operator": "Exists"}]}}], True),
        ([{**BY_LABEL, "object": {"name": "other"}}], False),
        ([{"object": {"name": "other"}}, BY_LABEL], True),
    ],
    ids=str,
)
def test_a_pod_must_match_all_parts_of_one_entry(owners, is_owner):
    identity = {"uid": "me", "ownerReferences": [{**SET, "controller": True}]}
    with Cluster(node("a"), reservation(cpu=4, owners=owners)) as cluster:
        cluster.add(merged(owner(cpu=4), metadata=identity))
        assert home(cluster) == ("r" if is_owner else None)


@pytest.mark.parametrize(
    ("spec", "affinity", "objection"),
    [
        ({}, {}, None),
        ({}, {"name": "other"}, "didn't match the requested reservation name"),
        ({"labels": {"x": "1"}}, {"reservationSelector": {"x": "1", "zone": "z"}}, None),
        (
            {"labels": {"zone": "y"}},
            {"reservationSelector": {"zone": "z"}},
            "didn't match affinity",
        ),
        ({}, {REQUIRED: {"reservationSelectorTerms": [NAMED_R]}}, None),
        ({}, {REQUIRED: {"reservationSelectorTerms": []}}, "didn't match affinity rules"),
        ({"taints": TAINTS}, {}, "had untolerated taint {k: }"),
        ({"taints": TAINTS}, {"tolerations": [{"key": "k"}]}, None),
        ({"unschedulable": True}, {}, "is unschedulable"),
        ({"unschedulable": True}, {"tolerations": [{"operator": "Exists"}]}, None),
        ({"unschedulable": True, "taints": TAINTS}, {"name": "r"}, None),
    ],
    ids=str,
)
def test_with_an_affinity_a_pod_gets_a_reservation_or_hears_why_not(spec, affinity, objection):
    with Cluster(node("a", labels={"zone": "z"}), reservation(cpu=1, **spec)) as cluster:
        cluster.add(owner(cpu=1, affinity=affinity))
        assert cluster.node_of("owner") == (None if objection else "a")
        if objection:
            assert "no reservations match reservation affinity" in cluster.why_pending("owner")
            assert f"1 Reservation(s) {objection}" in cluster.why_pending("owner")


def test_an_affinity_that_is_no_json_is_named():
    with Cluster(node("a"), owner(annotations={f"{GROUP}/reservation-affinity": "{"})) as cluster:
        assert "correct the JSON in annotation" in cluster.why_pending("owner")


def test_exact_match_passes_over_a_reservation_of_another_size():
    exact = {f"{GROUP}/exact-match-reservation": '{"resourceNames": ["cpu"]}'}
    first = reservation("first", cpu=2, labels={ORDER: "1"})
    with Cluster(node("a", cpu=8), first, reservation(cpu=1)) as cluster:
        cluster.add(owner("exact", cpu=1, annotations=exact), owner(cpu=1))
        assert (home(cluster, "exact"), home(cluster)) == ("r", "first")


def test_restricted_options_leave_other_resources_unlimited():
    options = {f"{GROUP}/reservation-restricted-options": '{"resources": ["cpu"]}'}
    r = reusable(cpu=1, memory="1Gi", allocatePolicy="Restricted", annotations=options)
    with Cluster(node("a"), r) as cluster:
        cluster.add(owner(cpu=1, memory="2Gi"), owner("second", cpu=1))
        assert (home(cluster), home(cluster, "second")) == ("r", None)


def test_a_pod_draws_on_one_reservation_only():
    with Cluster(node("a"), reservation("x", cpu=2), reservation("y", cpu=2)) as cluster:
        assert reasons(cluster.decide(owner(cpu=3))) == {"a": "Insufficient cpu by node"}


def test_owners_take_the_reserved_pod_slots():
    with Cluster(node("a", pods=2), reusable("x", cpu=1), reusable("y", cpu=1)) as cluster:
        cluster.add(pod("stranger"), *(owner(n, affinity={"name": n}) for n in "xy"))
        assert [cluster.node_of(name) for name in ("stranger", "x", "y")] == [None, "a", "a"]


def test_a_stranger_hears_what_kube_scheduler_would_say():
    with Cluster(node("a"), reservation(cpu=4)) as cluster:
        cluster.add(pod("stranger", cpu=1))
        assert cluster.why_pending("stranger") == (
            "0/1 nodes are available: 1 Insufficient cpu. no new claims to deallocate, "
            "preemption: 0/1 nodes are available: 1 No preemption victims found for incoming pod."
        )
        assert not cluster.decide(pod("stranger")).transformations


def test_a_host_port_is_kept_for_the_owner_and_stays_taken_when_the_reservation_goes():
    r = reusable(template={"containers": with_port(80)})
    with Cluster(node("a"), r) as cluster:
        cluster.add(pod("stranger", containers=with_port(80)), owner(containers=with_port(80)))
        assert home(cluster) == "r"
        cluster.delete(r)
        assert "didn't have free ports" in cluster.why_pending("stranger")
        cluster.delete(owner())
        assert cluster.node_of("stranger") == "a"


def test_anti_affinity_keeps_out_strangers_and_not_the_owner():
    term = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {}}
    with Cluster(
        node("a"), reusable(cpu=1, template={"affinity": {"podAntiAffinity": {REQUIRED: [term]}}})
    ) as cluster:
        cluster.add(pod("stranger"), owner(cpu=1))
        assert (cluster.node_of("stranger"), home(cluster)) == (None, "r")


def test_a_waiting_owner_is_woken_when_it_gains_a_reservation():
    r = reservation(cpu=4, owners=[{"object": {"name": "other"}}])
    with Cluster(node("a"), r, owner(cpu=4)) as cluster:
        assert cluster.node_of("owner") is None
        cluster.patch(r, {"spec": {"owners": [BY_LABEL]}})
        assert home(cluster) == "r"


def test_a_copied_annotation_makes_no_owner():
    with Cluster(node("a", cpu=8), reservation(cpu=4)) as cluster:
        uid = cluster.get(reservation())["metadata"]["uid"]
        copy = {ALLOCATED: json.dumps({"name": "r", "uid": uid})}
        cluster.add(pod("direct", cpu=1, annotations=copy, nodeName="a"))
        cluster.add(pod("copy", cpu=1, annotations=copy))
        assert (status(cluster)["phase"], home(cluster, "copy")) == ("Available", None)
        assert cluster.view.free("a", "cpu") == 2000


def test_an_owner_stays_inside_when_its_labels_change_also_after_a_restart():
    with Cluster(node("a"), reusable(cpu=4)) as cluster:
        cluster.add(owner(cpu=3))
        cluster.patch(owner(), {"metadata": {"labels": None}})
        cluster.restart()
        assert cluster.view.free("a", "cpu") == 0
        (item,) = cluster.plugin(Reservation).node_reservations("a")["items"]
        assert cluster.plugin(Reservation).reservation(item["name"]) == item
        assert item["status"]["phase"] == item["phase"]
        assert (item["assignedPods"], item["held"]["cpu"]) == (["default/owner"], "1")
        assert cluster.metric("berth_reservation_unused_resources", resource="cpu") == 1
        assert cluster.metric("berth_reservation_owners") == 1
        assert cluster.metric("berth_reservations", phase="Available") == 1


class Slow(Plugin):
    def permit(self, cycle, node):
        return Wait(5) if cycle.pod.name == "slow" else None


@pytest.mark.parametrize("ending", ["times out", "is deleted"])
def test_an_owner_that_is_never_bound_gives_the_reservation_back(ending):
    with Cluster(node("a"), reservation(cpu=4), plugins=[Slow]) as cluster:
        cluster.add(owner("slow", cpu=3))
        cluster.add(owner(cpu=1), pod("stranger", cpu=1, priority=1, preemptionPolicy="Never"))
        assert (cluster.node_of("owner"), status(cluster)["phase"]) == (None, "Available")
        cluster.advance(5) if ending == "times out" else cluster.delete(owner("slow"))
        assert home(cluster) == "r"


class Together(Plugin):
    async def plan(self, cycle):
        if cycle.pod.name != "m0":
            return None
        overlay, decisions = cycle.view.overlay(), []
        for member in cycle.pod, self.handle.take(cycle.pod.replace(uid="m1")):
            decision = await self.handle.decide(member, overlay)
            if decision.failure:
                return Rejected("not all fit")
            overlay.add_pod(decision.pod, decision.node_name, decision.claims)
            decisions.append(decision)
        await self.handle.commit(decisions)
        return None


@pytest.mark.parametrize(
    ("r", "homes"),
    [
        (reservation(cpu=2), ["r", None]),
        (reusable(cpu=4, allocatePolicy="Restricted"), ["r", "r"]),
        (reusable(cpu=2, allocatePolicy="Restricted"), ["r", None]),
    ],
    ids=["one gets an allocateOnce", "both share a reusable one", "the first fills it"],
)
def test_the_members_of_a_plan_see_each_others_use(r, homes):
    with Cluster(node("a"), r, plugins=[Together]) as cluster:
        cluster.add(*(merged(owner(n, cpu=2), metadata={"uid": n}) for n in ("m0", "m1")))
        assert [(cluster.node_of(n), home(cluster, n)) for n in ("m0", "m1")] == [
            ("a", each) for each in homes
        ]


@pytest.mark.parametrize(
    ("inside", "preemptor", "evicts"),
    [
        (2, pod("p", cpu=1, priority=9), False),
        (4, pod("p", cpu=2, priority=9), True),
        (4, pod("p", cpu=3, priority=9), False),
        (2, owner("p", cpu=2, priority=9), True),
    ],
    ids=[
        "a stranger spares an owner within its Reservation",
        "a stranger evicts an owner for what it took beyond",
        "a stranger spares an owner if that is not enough",
        "an owner evicts a fellow",
    ],
)
def test_preemption_counts_only_room_that_would_come_free(inside, preemptor, evicts):
    rest = pod("rest", cpu=4 - inside, nodeName="a", priority=99)
    with Cluster(node("a"), reusable(cpu=2, template={"priority": 0}), rest) as cluster:
        cluster.add(owner(cpu=inside))
        cluster.add(preemptor)
        assert (cluster.get(owner()) is None, cluster.node_of("p") == "a") == (evicts, evicts)
        assert status(cluster)["phase"] == "Available"


def test_owners_of_many_reservations_get_one_each():
    names = [f"n{number}" for number in range(40)]
    with Cluster(*map(node, names), *(reservation(name, cpu=4) for name in names)) as cluster:
        cluster.add(pod("stranger", cpu=1), *(owner(name, cpu=4) for name in names))
        assert {home(cluster, name) for name in names} == set(names)
        assert cluster.node_of("stranger") is None


@pytest.mark.parametrize("groups", [[], ["example.com"]], ids=["checked", "ignored"])
def test_an_ignored_resource_does_not_restrict(groups):
    template = {"containers": [{"resources": {"limits": {"example.com/seat": 1}}}]}
    manifests = (
        node("a", resources={"example.com/seat": 4}),
        reusable(template=template, allocatePolicy="Restricted"),
    )
    with Cluster(*manifests, args={"Reservation": {"ignoredResourceGroups": groups}}) as cluster:
        cluster.add(owner(resources={"example.com/seat": 2}))
        assert home(cluster) == ("r" if groups else None)
