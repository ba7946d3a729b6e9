"""Random histories, judged by arithmetic on the stored objects alone. Amounts are whole cpus."""

from hypothesis import given, settings
from hypothesis import strategies as st

from scheduler.sandbox.manifests import node, pod
from scheduler.sdk.testing import Cluster
from tests.plugins.reservation.bookings import intruder, link, reservation

NODES, SIZE = "ab", 8
TEAMS, CPUS = st.sampled_from("xy"), st.integers(1, 5)
POLICIES = st.sampled_from(["Aligned", "Restricted"])
RESERVE = st.tuples(st.just("reserve"), TEAMS, CPUS, st.booleans(), POLICIES)
OWNER = st.tuples(st.just("run"), TEAMS, CPUS, st.integers(0, 1))
STRANGER = st.tuples(st.just("run"), st.just("none"), CPUS, st.integers(0, 1))
DELETE = st.tuples(st.just("delete"), st.integers(0, 30))
STEPS = st.one_of(RESERVE, OWNER, STRANGER, DELETE, st.sampled_from([("restart",), ("wait",)]))
INTRUDE = st.tuples(st.just("intrude"), st.sampled_from(NODES), CPUS)
RESIZE = st.tuples(st.just("resize"), st.sampled_from(NODES), st.integers(4, 10))


def cpu(spec):
    return int(spec["containers"][0]["resources"]["requests"]["cpu"])


def team(stored):
    return stored["metadata"]["labels"]["team"]


def holds_room(r):
    return r["status"]["phase"] in ("Available", "Waiting")


class History:
    def __init__(self, cluster):
        self.cluster, self.made, self.owners = cluster, [], {}
        self.sizes, self.was_disturbed = dict.fromkeys(NODES, SIZE), False

    def restart(self):
        """A new leader agrees with the last about all that holds room."""
        before = list(filter(holds_room, self.stored("Reservation")))
        self.cluster.restart()
        assert [self.cluster.get(r)["status"] for r in before] == [r["status"] for r in before]

    def intrude(self, name, cpus):
        self.was_disturbed = True
        self.add(intruder(f"p{len(self.made)}", name, cpu=cpus, labels={"team": "-"}, priority=9))

    def resize(self, name, cpus):
        self.was_disturbed, self.sizes[name] = True, cpus
        self.cluster.add(node(name, cpu=cpus))

    def reserve(self, team, cpus, once, policy):
        labels = {"team": team}
        spec = {"owners": [{"labelSelector": {"matchLabels": labels}}], "ttl": "100s"}
        spec |= {"allocateOnce": once, "allocatePolicy": policy}
        self.add(reservation(f"r{len(self.made)}", cpu=cpus, labels=labels, **spec))

    def run(self, team, cpus, priority):
        self.add(pod(f"p{len(self.made)}", cpu=cpus, labels={"team": team}, priority=priority))

    def add(self, manifest):
        self.made.append(manifest)
        self.cluster.add(manifest)

    def delete(self, index):
        if alive := self.stored("Pod", "Reservation"):
            self.cluster.delete(alive[index % len(alive)])

    def wait(self):
        self.cluster.advance(40)

    def stored(self, *kinds):
        return [o for o in map(self.cluster.get, self.made) if o and o["kind"] in kinds]

    def left_of(self, r):
        name, spec, status = r["metadata"]["name"], r["spec"], r["status"]
        inside = [p for p in self.stored("Pod") if link(p) == name]
        assert all(
            (team(p), p["spec"]["nodeName"]) == (team(r), status["nodeName"]) for p in inside
        )
        assert not (spec["allocateOnce"] and inside), "it should have succeeded"
        used, reserved = sum(cpu(p["spec"]) for p in inside), cpu(spec["template"]["spec"])
        assert used <= reserved or spec["allocatePolicy"] != "Restricted"
        assert int(status.get("allocated", {}).get("cpu", 0)) == used
        listed = [each["uid"] for each in status.get("currentOwners", [])]
        assert listed == sorted(p["metadata"]["uid"] for p in inside)
        return max(reserved - used, 0)

    def check(self):
        pods, reservations = self.stored("Pod"), self.stored("Reservation")
        for p in filter(link, pods):
            self.owners.setdefault(link(p), set()).add(p["metadata"]["name"])
        for r in reservations:
            owners = self.owners.get(r["metadata"]["name"], ())
            assert len(owners) <= 1 or not r["spec"]["allocateOnce"]
        holding = list(filter(holds_room, reservations))
        free = {name: self.check_node(name, pods, holding) for name in NODES}
        for r in holding:
            if r["status"]["phase"] == "Waiting" and not r["status"].get("currentOwners"):
                assert self.left_of(r) > max(free.values()), "it could have moved"

    def check_node(self, name, pods, holding):
        """Returns what is free beside all that is held."""
        held = {"Available": [], "Waiting": []}
        for r in (r for r in holding if r["status"]["nodeName"] == name):
            held[r["status"]["phase"]].append((team(r), self.left_of(r)))
        running = sum(cpu(p["spec"]) for p in pods if p["spec"].get("nodeName") == name)
        promised = sum(left for _, left in held["Available"])
        spare = max(self.sizes[name] - running, 0) - promised
        assert spare >= 0, "an Available one lacks its room"
        assert all(left > spare for _, left in held["Waiting"]), "one is displaced for nothing"
        free = self.sizes[name] - running - promised - sum(left for _, left in held["Waiting"])
        assert free >= 0 or self.was_disturbed, "reserved room was taken"
        assert self.cluster.view.free(name, "cpu") == 1000 * free, "counted twice, or lost"
        for p in (p for p in pods if not p["spec"].get("nodeName")):
            own = max((left for whose, left in held["Available"] if whose == team(p)), default=0)
            aligned = all(r["spec"]["allocatePolicy"] == "Aligned" for r in holding)
            room = max(free, 0) + own if aligned else max(free, own)
            assert cpu(p["spec"]) > room, "a pod waits although there is room for it"
        return free


def live_through(steps):
    with Cluster(*(node(name, cpu=SIZE) for name in NODES)) as cluster:
        history = History(cluster)
        for action, *details in steps:
            getattr(history, action)(*details)
            history.check()


@settings(max_examples=80)
@given(st.lists(RESERVE, min_size=1, max_size=3), st.lists(STEPS, min_size=8, max_size=25))
def test_nothing_is_counted_twice_or_lost_and_no_stranger_takes_reserved_room(first, steps):
    live_through(first + steps)


@settings(max_examples=80)
@given(
    st.lists(RESERVE, min_size=2, max_size=5),
    st.lists(st.one_of(INTRUDE, RESIZE) | STEPS | INTRUDE, min_size=8, max_size=25),
)
def test_just_those_are_available_that_have_their_room_whatever_others_do(first, steps):
    live_through(first + steps)
