"""What the stories of `test_everything.py` share. Each has nodes of its own.

A story is a generator, which pauses wherever the leader may be replaced. It ends with every pod
that it left bound, and asserts what only its features can have brought about.
"""

from scheduler.sandbox.manifests import pod
from tests.faults.unhurried import LONGER_THAN_ANY_TEST
from tests.support.everything import PROFILES
from tests.support.history import name_of
from tests.support.scene import until

FAILOVER = object()
"""Yielded where a story needs the leader to die. It goes on once the standby leads."""
PATIENT = {"scheduleTimeoutSeconds": LONGER_THAN_ANY_TEST}


class Story:
    pool = ""
    namespace = "default"

    def __init__(self, scene, chance):
        self.scene, self.api, self.chance = scene, scene.api, chance
        self.ours, self.other = chance.sample(PROFILES, 2)
        self.pods = f"/api/v1/namespaces/{self.namespace}/pods"
        self.prepare()

    def prepare(self):
        """What exists before Berth starts."""

    def turns(self):
        """Runs `play`, and adds the state of the story's pods to any failure."""
        try:
            yield from self.play()
        except AssertionError as error:
            for each in self.own_pods():
                error.add_note(
                    f"{name_of(each)} on {each['spec'].get('nodeName')}: {each['status']}"
                )
            raise

    def fields(self, profile, **more):
        here = {"nodeSelector": {"pool": self.pool}, "terminationGracePeriodSeconds": 3600}
        return {"scheduler_name": profile, "namespace": self.namespace, **here, **more}

    def pod(self, role, profile, **fields):
        name = f"{self.pool}-{role}"
        self.api.create(pod(name, **self.fields(profile, **fields)))
        return name

    def reserve(self, manifest):
        manifest["spec"]["template"]["spec"] |= {
            "schedulerName": self.chance.choice(PROFILES),
            "nodeSelector": {"pool": self.pool},
        }
        manifest["spec"]["owners"] = [{"labelSelector": {"matchLabels": {"story": self.pool}}}]
        self.api.create(manifest)
        self.reaches(manifest, phase="Available")
        return manifest

    def get(self, manifest):
        return self.api.get(self.api.path(manifest))

    def reaches(self, manifest, **status):
        def is_there():
            return status.items() <= self.get(manifest).get("status", {}).items()

        until(is_there, f"{manifest['kind']} {name_of(manifest)} to say {status}")

    def uses(self, quota, resource, amount):
        def used():
            return self.get(quota).get("status", {}).get("used", {})

        until(lambda: used().get(resource) == amount, f"{name_of(quota)} to use {amount}")

    def is_told(self, name, words):
        def message():
            stored = self.api.get(f"{self.pods}/{name}")
            assert "nodeName" not in stored["spec"], f"{name} was bound, and not told {words!r}"
            return str(stored["status"].get("conditions"))

        until(lambda: words in message(), f"{name} to be told {words!r}")

    def node_of(self, name):
        return self.api.get(f"{self.pods}/{name}")["spec"].get("nodeName")

    def bound(self, name):
        return until(lambda: self.node_of(name), f"pod {name} to be bound")

    def own_pods(self):
        return [p for p in self.api.list(self.pods) if name_of(p).startswith(f"{self.pool}-")]

    def victims(self):
        return {
            name_of(each) for each in self.own_pods() if "deletionTimestamp" in each["metadata"]
        }

    def evicts(self, *names):
        until(lambda: len(self.victims()) >= len(names), f"{names} to be evicted")
        assert self.victims() == set(names)

    def delete(self, *names):
        for name in names:
            self.api.delete(f"{self.pods}/{name}")
