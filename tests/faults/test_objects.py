"""Objects go, return or are outsized at the worst moment."""

from scheduler.sandbox.manifests import definition, pod
from tests.support.history import name_of, uid_of
from tests.support.kubectl import PODS, condition
from tests.support.proxy import Answer, Hold
from tests.support.scene import POD_WATCH, until

HOLD = {"hold": ""}
PASSES = definition("example.com/v1", "Pass", plural="passes")


def places(scene, name):
    binds = (each for each in scene.history.binds if name_of(each) == name)
    return [(uid_of(each), each["spec"]["nodeName"]) for each in binds]


def test_a_pod_is_recreated_under_its_name_during_permit_and_during_its_bind(scene):
    berth = scene.begin()
    scene.add_pool("old")
    scene.add_pool("new")
    berth.holds(scene.add_pod("twin", "old", labels=HOLD))
    scene.api.delete(f"{PODS}/twin")
    berth.holds(scene.add_pod("twin", "old", labels=HOLD))  # in the room of the first

    stale = berth.proxy.inject(Hold(), "twin/binding")
    fresh = berth.proxy.inject(Hold(), "twin/binding", times=100)
    berth.ask("allow/twin")
    until(lambda: berth.proxy.seen("twin/binding"), "the second one's bind")
    scene.api.delete(f"{PODS}/twin")
    third = scene.add_pod("twin", "new")
    stale.release()
    until(lambda: berth.answered("twin/binding", 409), "that bind to miss the third")
    fresh.release()
    scene.check(berth)
    assert places(scene, "twin") == [(uid_of(third), "new-0")]


def test_a_node_is_deleted_during_permit(scene):
    berth = scene.begin()
    scene.add_pool("spare", nodes=2)
    held = scene.add_pod("held", "spare", labels=HOLD)
    gone = berth.holds(held)
    scene.api.delete(f"/api/v1/nodes/{gone}")
    until(lambda: berth.holds(held) != gone, "the pod to move")
    berth.ask("allow/held")
    scene.check(berth)
    (other,) = {"spare-0", "spare-1"} - {gone}
    assert places(scene, "held") == [(uid_of(held), other)]


def test_a_pod_of_one_mebibyte(scene):
    """It is watched, patched, listed and bound."""
    berth = scene.begin()
    huge = pod("huge", cpu=1, nodeSelector={"pool": "spare"})
    huge["spec"]["containers"][0]["env"] = [{"name": "BALLAST", "value": "x" * 2**20}]
    scene.api.create(huge)
    until(lambda: condition(scene.cluster, "huge"), "the pod to be found unschedulable")
    berth.proxy.inject(Answer(410), POD_WATCH)
    berth.proxy.cut()
    until(lambda: len(berth.answered(r"/pods\?limit=500.*Succeeded", 200)) >= 2, "a second list")
    scene.add_pool("spare")
    scene.check(berth)
    assert scene.bound("huge") == "spare-0"


def test_a_definition_is_installed_late_and_removed_again(scene):
    api = scene.api
    berth = scene.begin(plugins=["Passes"])
    scene.add_pool("spare", nodes=2)

    def is_refused(name):
        return "no pass" in str(condition(scene.cluster, name))

    scene.add_pod("early", "spare", labels={"pass": "gold"})
    until(lambda: is_refused("early"), "the pod to be refused")
    api.create(PASSES)
    api.create({"apiVersion": "example.com/v1", "kind": "Pass", "metadata": {"name": "gold"}})
    scene.bound("early")

    api.delete(api.path(PASSES))
    gone = "passes in example.com/v1 are no longer installed"
    until(lambda: berth.process.output().count(gone) == 1, "the kind to be missed")
    scene.add_pod("late", "spare", labels={"pass": "gold"})
    until(lambda: is_refused("late"), "the pass to be forgotten")
    api.delete(f"{PODS}/late")
    scene.check(berth)
