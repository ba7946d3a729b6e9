"""Nine invariants, on random trees, pods and gangs, with restarts and recreated victims.

Each is judged from the stored manifests, by the plain arithmetic of `world.py`.
"""

from hypothesis import example, given, settings

from tests.plugins.elastic_quota.world import (
    HOUR,
    NIC,
    Job,
    Scenario,
    Terms,
    World,
    scenarios,
    water_filling,
)
from tests.support.quotas import GPU, Q, figures

A_GANG_RECLAIMS = Scenario(
    [3, 2, 2],
    {"a": Terms(4, None, 1, ""), "b": Terms(0, None, 1, "")},
    [Job("b", 7, 1, 1, "pods", False), Job("a", 2, 2, 0, "gang", False)],
)


@example(A_GANG_RECLAIMS)
@given(scenarios())
def test_the_invariants_hold(scenario):
    """To play a scenario is the slow part, so one serves them all. The last two change it."""
    with World(scenario) as world:
        no_bind_passes_a_max(world)
        no_pod_that_fits_a_node_and_the_limits_stays_pending(world)
        a_claimant_within_its_min_runs_if_a_legal_victim_would_make_room(world)
        a_branch_within_its_min_loses_nothing_and_nor_do_protected_pods(world)
        every_victim_is_needed_and_the_claimant_gets_the_room(world)
        use_and_the_pods_marked_unschedulable_stay_within_the_max(world)
        with_fixed_demand_evictions_stop_or_thin_out(world)
        use_equals_a_recount(world)
        lowering_a_max_evicts_nothing(world)


@settings(max_examples=25)
@given(scenarios(units=True))
def test_the_use_of_unit_pods_settles_within_one_pod_of_water_filling(scenario):
    with World(scenario) as world:
        used = world.used()
        for parent in "", *(name for name in world.quotas if name not in world.leaves):
            room = used[parent] if parent else sum(scenario.nodes)
            for name, amount in water_filling(world, world.children(parent), room).items():
                assert abs(used[name] - amount) <= 1


def no_bind_passes_a_max(world):
    assert len(world.binds) >= sum(p["spec"]["schedulerName"] == "berth" for p in world.running())
    for bind in world.binds:
        for name in world.path(bind.team):
            assert bind.used[name] <= world.max(name)
            assert bind.used[name, NIC] <= world.max_nics(name)
        if "none" not in {job.team for job in world.scenario.jobs}:
            assert not world.takes_unlent(bind.team, bind.used)


def no_pod_that_fits_a_node_and_the_limits_stays_pending(world):
    for pods in world.waiting():
        assert not world.would_fit(pods) or world.holds_room()


def a_claimant_within_its_min_runs_if_a_legal_victim_would_make_room(world):
    used = world.used()
    for pods in world.waiting():
        path, gpus = world.path(world.team(pods[0])), sum(map(world.gpus, pods))
        if not path or any(used[name] + gpus > world.min(name) for name in path):
            continue
        for victim in filter(world.is_reclaimable, world.running()):
            chain = world.apart(victim, pods[0])
            borrows = chain and all(used[name] > world.min(name) for name in chain)
            assert not (borrows and world.would_fit(pods, victim))


def a_branch_within_its_min_loses_nothing_and_nor_do_protected_pods(world):
    for preemptor, victims, used, *_ in world.evictions:
        for victim in victims:
            assert not world.is_pinned(victim)
            assert world.team(victim) == world.team(preemptor) or world.is_reclaimable(victim)
            for name in world.apart(victim, preemptor):
                assert used[name] - world.used(victims)[name] + world.gpus(victim) > world.min(name)


def every_victim_is_needed_and_the_claimant_gets_the_room(world):
    """A gang that has just lost a victim goes anyway, so its other members cost nothing."""
    bound, hit = {bind.uid for bind in world.binds}, set()
    for eviction in world.evictions:
        preemptor, victims = eviction.preemptor, eviction.victims
        if world.team(victims[0]) != world.team(preemptor):
            assert preemptor["metadata"]["uid"] in bound
        units = {(world.unit_of(each), eviction.time) for each in victims}
        for spared, _ in units - hit:
            rest = [each for each in victims if world.unit_of(each) != spared]
            assert not world.would_fit(eviction.claimants, *rest, before=eviction)
        hit |= units


def use_and_the_pods_marked_unschedulable_stay_within_the_max(world):
    used = world.used()
    asked = world.used(pod for pod in world.pending() if world.reason(pod) == "Unschedulable")
    for name in world.quotas:
        assert not asked[name] or used[name] + asked[name] <= world.max(name)
        nics = name, NIC
        assert not asked[nics] or used[nics] + asked[nics] <= world.max_nics(name)


def with_fixed_demand_evictions_stop_or_thin_out(world):
    """While they go on, each span of time is twice the last, and has at most one for each job."""
    for seconds in 600, 1200, 2400, HOUR:
        before = len(world.evictions)
        world.run(seconds)
        preemptors = {each.preemptor["metadata"]["uid"] for each in world.evictions[before:]}
        assert len(preemptors) <= len(world.scenario.jobs)
        if not preemptors:
            return


def use_equals_a_recount(world):
    def check():
        shown = {name: int(each["used"][GPU]) for name, each in figures(world.cluster).items()}
        stored = {n: int(world.cluster.get(q)["status"]["used"][GPU]) for n, q in world.manifests()}
        assert stored == shown == {name: world.used()[name] for name in world.quotas}

    check()
    leaf = world.leaves[-1]
    for pod in world.running()[:1]:
        world.patch(pod, {"metadata": {"labels": {f"{Q}name": leaf}}})
    for pod in world.running()[-1:]:
        smaller = {"name": "main", "resources": {"requests": {GPU: "1"}}}
        world.patch(pod, {"spec": {"containers": [smaller]}})
    check()
    world.change(leaf, parent="")
    check()
    world.refuse_binds(2)
    world.delete(*world.running()[:2])
    check()
    world.cluster.restart()
    world.run(10)
    check()


def lowering_a_max_evicts_nothing(world):
    world.delete(*world.pending())
    running = len(world.running())
    busiest = max(world.leaves, key=lambda name: world.used()[name] - world.min(name))
    world.change(busiest, max=world.min(busiest))
    assert len(world.running()) == running
