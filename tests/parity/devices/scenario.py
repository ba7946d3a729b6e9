"""A random cluster with devices, and the pods that claim them one after another."""

from dataclasses import dataclass

from scheduler.sandbox import manifests
from tests.parity.devices import claims
from tests.parity.devices.hardware import BROKEN, SHARES, Hardware
from tests.parity.generator.dice import Dice
from tests.parity.generator.scenario import Scenario, Schedule
from tests.parity.generator.vocabulary import DEVICE_API, GPU, HOSTNAME, manifest

PODS_PER_SCENARIO = 30
UNORDERED = "unordered"
"""The label of a pod for which kube-scheduler picks among devices at random."""

CONFIG = {
    "apiVersion": "kubescheduler.config.k8s.io/v1",
    "kind": "KubeSchedulerConfiguration",
    "percentageOfNodesToScore": 100,
    "profiles": [{"schedulerName": "berth"}],
}
_SHARED = ("shared-0", "shared-1", "shared-2")
_ADMIN_ACCESS = {"default": {"resource.kubernetes.io/admin-access": "true"}}


@dataclass(frozen=True)
class Release:
    """A pod goes, and its claims no longer list it."""

    pod: dict
    kept: tuple = ()
    """The claims that keep their devices even if nobody uses them any more."""


def scenario(seed, *, is_gated):
    return _Author(Dice(seed), is_gated).write()


def schedule(pod):
    is_gated = "schedulingGates" in pod["spec"]
    return Schedule(pod, is_gated, "2020-01-01T00:00:00Z", False, False)


class _Author:
    def __init__(self, dice, is_gated):
        self._dice = dice
        self._is_gated = is_gated
        self._hardware = Hardware(dice, is_gated=is_gated)
        self._classes = claims.ORDERED_CLASSES + ("share",) * 3 * is_gated
        self._objects = [*self._hardware.objects, *self._allocated_elsewhere()]
        for name in _SHARED:
            self._claim(name, self._classes)

    def write(self):
        dice, steps, pods = self._dice, [], []
        for index in range(PODS_PER_SCENARIO):
            is_ordered = not dice.uses("unordered pods", 0.15)
            pod = self._pod(f"pod-{index}", is_ordered=is_ordered)
            steps.append(schedule(pod))
            if is_ordered:
                pods.append(pod)
            else:
                steps.append(Release(pod))  # so that every run goes on alike
            while pods and dice.chance(0.42):
                kept = tuple(dice.some(_SHARED, least=0, most=3))
                steps.append(Release(pods.pop(dice.randrange(len(pods))), kept))
        steps += self._stranded_claim()
        return Scenario(CONFIG, _ADMIN_ACCESS, self._objects, steps)

    def _stranded_claim(self):
        """A claim outlives its pod on one node, and two later pods want it on another."""
        request = {"name": "r", "exactly": {"deviceClassName": "gpu", "adminAccess": True}}
        spec = {"devices": {"requests": [request]}}
        self._objects.append(
            manifest(DEVICE_API, "ResourceClaim", "stranded", "default", spec=spec)
        )
        entries = [{"name": "c0", "resourceClaimName": "stranded"}]
        here, there = self._dice.sample(self._hardware.node_names, 2)
        first, second, third = (
            manifests.pod(f"late-{at}", nodeSelector={HOSTNAME: name}, resourceClaims=entries)
            for at, name in enumerate((here, there, there))
        )
        return [schedule(first), Release(first, ("stranded",)), schedule(second), schedule(third)]

    def _allocated_elsewhere(self):
        """Claims that hold a device from the start, as if another scheduler had written them."""
        for index, spec in enumerate(self._hardware.slices):
            if spec["devices"] and spec["driver"] != SHARES and self._dice.chance(0.2):
                device = self._dice.choice(spec["devices"])["name"]
                result = {"driver": spec["driver"], "pool": spec["pool"]["name"], "device": device}
                request = {"name": "r", "exactly": {"deviceClassName": "any"}}
                yield manifest(
                    *(DEVICE_API, "ResourceClaim", f"foreign-{index}", "default"),
                    spec={"devices": {"requests": [request]}},
                    status={"allocation": {"devices": {"results": [{"request": "r", **result}]}}},
                )

    def _claim(self, name, classes):
        self._objects.append(claims.claim(self._dice, name, classes, is_gated=self._is_gated))
        return self._objects[-1]

    def _pod(self, name, *, is_ordered):
        dice = self._dice
        is_extended = self._is_gated and is_ordered and dice.uses("extended resources", 0.15)
        pod = manifests.pod(
            name,
            resources={GPU: dice.one(1, 1, 2, 3)} if is_extended else None,
            labels={} if is_ordered else {UNORDERED: ""},
            affinity=self._preferences(),
        )
        classes = self._classes if is_ordered else claims.UNORDERED_CLASSES
        count = dice.one(0, 0, 1) if is_extended else dice.one(1, 1, 1, 2)
        used = [self._claim(f"{name}-{index}", classes) for index in range(count)]
        entries = [{"resourceClaimName": each["metadata"]["name"]} for each in used]
        # One at most: of several that are out of reach, kube-scheduler deallocates any.
        if is_ordered and dice.uses("shared claims", 0.3):
            shared = {"resourceClaimName": dice.choice(_SHARED)}
            entries = [*entries[: dice.randint(0, 1)], shared]
        elif used and dice.uses("templates", 0.25):
            entries[0] = self._generate(pod, used[0])
        pod["spec"]["resourceClaims"] = [{"name": f"c{at}", **e} for at, e in enumerate(entries)]
        if dice.uses("node selectors", 0.25):
            pod["spec"]["nodeSelector"] = {HOSTNAME: dice.choice(self._hardware.node_names)}
        elif dice.chance(0.1):
            pod["spec"]["tolerations"] = [BROKEN]
        return pod

    def _generate(self, pod, claim):
        """Makes the claim look as if it came from a template. It needs the UID of its pod."""
        owner = {"apiVersion": "v1", "kind": "Pod", "name": pod["metadata"]["name"]}
        claim["metadata"]["ownerReferences"] = [owner | {"controller": True}]
        status = {"name": "c0", "resourceClaimName": claim["metadata"]["name"]}
        pod["status"] = {"resourceClaimStatuses": [status]}
        pod["spec"]["schedulingGates"] = [{"name": "example.com/not-yet"}]
        self._objects.append(pod)
        return {"resourceClaimTemplateName": "template"}

    def _preferences(self):
        """Ranks all nodes, so that neither scheduler draws lots."""
        names = self._hardware.node_names
        terms = [
            {
                "weight": 10 * rank,
                "preference": {
                    "matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": [name]}]
                },
            }
            for rank, name in enumerate(self._dice.sample(names, len(names)), 1)
        ]
        return {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": terms}}
