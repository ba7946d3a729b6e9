"""A profile's limits on evictions, and the Binding's annotations, against the real API server."""

from scheduler.sandbox.manifests import node, pod, priority_class
from scheduler.sdk import DISRUPTION_BUDGETS, Nomination, Plugin, Preemption
from tests.support.gangs import declared, nodes
from tests.support.kubectl import PODS, condition, node_of
from tests.support.plugins import plugin
from tests.support.specs import budget
from tests.support.waiting import eventually

CAREFUL = {"DefaultPreemption": {"neverBreakBudgets": True}}
GANG = declared("g", 2, 2, cpu=4, priorityClassName="urgent")


def fill(cluster, *schedulers):
    """Two nodes, each full with a running pod under one budget."""
    cluster.api.create_all([priority_class("urgent", 100), *nodes(2), budget("db", 0)])
    running = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
    for n, name in enumerate(schedulers):
        fields = {"nodeName": f"n{n}", "labels": {"app": "db"}, "scheduler_name": name}
        cluster.api.create(pod(f"db-{n}", cpu=4, **fields))
        cluster.api.patch(f"{PODS}/db-{n}/status", {"status": running})


def allow(cluster, count):
    status = {"observedGeneration": 1, "disruptionsAllowed": count}
    cluster.api.patch(cluster.api.path(budget("db", 0)) + "/status", {"status": status})


def victims(cluster):
    """Why each terminating pod was evicted."""
    return {
        each["metadata"]["name"]: note["reason"]
        for each in cluster.api.list(PODS)
        for note in each["status"].get("conditions", ())
        if note["type"] == "DisruptionTarget" and "deletionTimestamp" in each["metadata"]
    }


async def told(cluster, name, words):
    await eventually(lambda: words in (condition(cluster, name) or {}).get("message", ""), words)


async def test_a_gang_evicts_no_one_until_the_budget_allows_all_its_victims(cluster, start_daemon):
    fill(cluster, "berth", "berth")
    allow(cluster, 1)
    cluster.api.create_all(GANG)
    await start_daemon(args=CAREFUL)
    await told(cluster, "g-0", "room for 0 of 2")
    assert "to leave" not in condition(cluster, "g-0")["message"]
    assert victims(cluster) == {}
    allow(cluster, 2)
    await eventually(lambda: len(victims(cluster)) == 2, "both evictions")
    assert set(victims(cluster).values()) == {"EvictionByEvictionAPI"}


async def test_a_gang_spares_another_schedulers_pod(cluster, start_daemon):
    fill(cluster, "berth", "default-scheduler")
    cluster.api.create_all(GANG)
    await start_daemon(args={"Coscheduling": {"spareOtherSchedulersPods": True}})
    await told(cluster, "g-0", "room for 0 of 2")
    assert "to leave" not in condition(cluster, "g-0")["message"]
    assert victims(cluster) == {}


async def test_a_plugins_own_victims_go_through_the_eviction_api(cluster, start_daemon):
    class Chooser(Plugin):
        watches = (DISRUPTION_BUDGETS,)

        def post_filter(self, cycle, decision):
            self.handle.evict(decision.pod, Preemption("n0", cycle.view.pods_on("n0")))
            return Nomination("n0")

    fill(cluster, "berth", "berth")
    allow(cluster, 1)
    cluster.api.create(pod("p", cpu=4, priorityClassName="urgent"))
    only = {"disabled": [{"name": "DefaultPreemption"}], "enabled": [{"name": "Chooser"}]}
    args = [{"name": name, "args": each} for name, each in CAREFUL.items()]
    profile = {"plugins": {"postFilter": only}, "pluginConfig": args}
    await start_daemon(plugins=[Chooser], profiles=[profile])
    assert await eventually(lambda: victims(cluster), "it") == {"db-0": "EvictionByEvictionAPI"}


async def test_a_gangs_run_goes_with_the_binding_beside_a_bad_annotation(cluster, start_daemon):
    sloppy = plugin(pre_bind=lambda cycle, node: cycle.annotations.update({"a b": "", "ok": "1"}))
    cluster.api.create_all([node("a"), *declared("g", 1, 1)])
    await start_daemon(plugins=[sloppy])
    await eventually(lambda: node_of(cluster, "g-0"), "the bind")
    updated = cluster.api.patch(f"{PODS}/g-0", {"metadata": {"labels": {"still": "valid"}}})
    assert updated["metadata"]["annotations"].keys() >= {"ok", "scheduler.berth/gang-run"}
