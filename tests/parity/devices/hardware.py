"""Random nodes, device classes and slices.

kube-scheduler goes through pools and slices in random order. So that its choice of devices can be
compared, each driver but that of disks has at most one slice that reaches any node.
"""

from scheduler.sandbox import manifests
from tests.parity.generator.vocabulary import DEVICE_API, GPU, ZONE, manifest, present

GPUS, NICS, DISKS, SHARES = (f"{each}.example.com" for each in ("gpu", "nic", "disk", "share"))
ROOT = "resource.kubernetes.io/pcieRoot"
MODELS = ("a100", "h100")
TAINT_KEYS = ("example.com/hot", "example.com/old")
BROKEN = {"key": "broken", "effect": "NoSchedule"}
"""The taint of a node whose only pool is invalid."""

_ZONES = ("east", "west")
_POLICIES = (
    None,
    {"default": "2Gi"},
    {"default": "2Gi", "validValues": ["2Gi", "4Gi", "6Gi"]},
    {"default": "1Gi", "validRange": {"min": "1Gi", "step": "2Gi", "max": "5Gi"}},
    {"default": "2Gi", "validRange": {"min": "2Gi"}},
)


def cel(*expressions):
    return [{"cel": {"expression": each}} for each in expressions]


def opaque(dice):
    return {"opaque": {"driver": GPUS, "parameters": {"level": dice.randint(1, 9)}}}


class Hardware:
    def __init__(self, dice, *, is_gated):
        self._dice = dice
        self._is_gated = is_gated
        self.node_names = [f"node-{index}" for index in range(dice.randint(2, 6))]
        self.has_broken_node = not is_gated and dice.chance(0.3)
        self._most_shares = dice.one(1, 1, 3)
        self.slices = [*self._network()]
        self.objects = [*self._classes(), *map(self._node, self.node_names)]
        for name in self.node_names:
            self.slices += self._local(name)
        if self.has_broken_node:
            self.objects.append(manifests.node("broken", taints=[BROKEN]))
            for _ in range(2):
                self.slices.append(
                    _slice(DISKS, "broken", [{"name": "twin"}], 2, nodeName="broken")
                )
        for index, spec in enumerate(self.slices):
            self.objects.append(manifest(DEVICE_API, "ResourceSlice", f"s{index:02}", spec=spec))

    def _classes(self):
        dice, is_gpu = self._dice, f"device.driver == '{GPUS}'"
        selectors = {
            "gpu": cel(is_gpu),
            "h100": cel(is_gpu, f"device.attributes['{GPUS}'].model == 'h100'"),
            "nic": cel(f"device.driver == '{NICS}'"),
            "disk": cel(f"device.driver == '{DISKS}'"),
            "share": cel(f"device.driver == '{SHARES}'"),
            "any": cel(f"device.driver != '{SHARES}'") if self._is_gated else None,
        }
        for name, each in selectors.items():
            spec = present(
                selectors=each,
                config=dice.maybe(0.4, dice.several(lambda: opaque(dice))),
                extendedResourceName=GPU if self._is_gated and name == "gpu" else None,
            )
            yield manifest(DEVICE_API, "DeviceClass", name, spec=spec)

    def _node(self, name):
        dice = self._dice
        has_device_plugin = self._is_gated and dice.chance(0.25)
        resources = {GPU: dice.one(0, 1, 2)} if has_device_plugin else {}
        labels = {ZONE: dice.choice(_ZONES)}
        return manifests.node(name, cpu=64, memory="1Ti", resources=resources, labels=labels)

    def _network(self):
        dice = self._dice
        if self._is_gated and dice.chance(0.4):
            nics = [self._nic(index) | self._reach() for index in range(6)]
            yield _slice(NICS, "fabric", nics, perDeviceNodeSelection=True)
        elif not self.has_broken_node and dice.chance(0.4):
            yield _slice(NICS, "fabric", list(map(self._nic, range(4))), allNodes=True)
        else:
            for zone in dice.some(_ZONES):
                yield _slice(NICS, zone, list(map(self._nic, range(3))), **_in_zone(zone))

    def _reach(self):
        dice = self._dice
        on_one_node = {"nodeName": dice.choice(self.node_names)}
        return dice.one(on_one_node, _in_zone(dice.choice(_ZONES)), {"allNodes": True})

    def _local(self, node):
        dice = self._dice
        if dice.chance(0.9):
            yield from self._gpus(node)
        if dice.chance(0.6):
            count = 3 if dice.uses("incomplete pools", 0.1) else 2
            for half in "ab":
                disks = [self._device(f"disk-{half}{index}") for index in range(dice.randint(0, 2))]
                yield _slice(DISKS, node, disks, count, nodeName=node)
        if self._is_gated and dice.chance(0.7):
            shares = map(self._share, range(dice.randint(1, self._most_shares)))
            yield _slice(SHARES, node, list(shares), nodeName=node)

    def _gpus(self, node):
        dice = self._dice
        gpus = [self._gpu(index) for index in dice.sample(range(5), dice.randint(2, 5))]
        if self._is_gated:  # kube-scheduler then takes one device's capacity for another's
            gpus = [each | {"capacity": gpus[0]["capacity"]} for each in gpus]
        counters = None
        if self._is_gated and dice.uses("partitions", 0.5):
            counters = [{"name": card, "counters": _counters(4, 8)} for card in ("left", "right")]
            for gpu in gpus:
                gpu["consumesCounters"] = [
                    {"counterSet": card, "counters": _counters(dice.one(1, 2, 4), dice.one(2, 6))}
                    for card in dice.some(("left", "right"), most=dice.one(1, 1, 2))
                ]
        yield _slice(GPUS, node, gpus, nodeName=node, sharedCounters=counters)
        if dice.uses("old generations", 0.15):
            yield _slice(GPUS, node, [self._gpu(9)], generation=1, nodeName=node)

    def _gpu(self, index):
        dice = self._dice
        gpu = self._device(f"gpu-{index}")
        gpu["attributes"] |= {
            dice.one("model", f"{GPUS}/model"): {"string": dice.choice(MODELS)},
            "index": {"int": index},
            "firmware": {"version": dice.one("1.0.0", "1.0.0+b", "2.1.0")},
        }
        if not dice.uses("missing attributes", 0.1):
            gpu["attributes"]["healthy"] = {"bool": dice.chance(0.8)}
        return gpu | {"capacity": {"memory": {"value": dice.one("40Gi", "80Gi")}}}

    def _nic(self, index):
        binds = self._is_gated and self._dice.chance(0.2)
        return self._device(f"nic-{index}") | present(bindsToNode=binds or None)

    def _share(self, index):
        dice = self._dice
        memory = present(value="8Gi", requestPolicy=dice.choice(_POLICIES))
        cores = {"value": "100", "requestPolicy": {"default": "30"}}
        capacity = present(memory=memory, cores=dice.maybe(0.5, cores))
        fields = {"allowMultipleAllocations": True, "capacity": capacity}
        return self._device(f"share-{index}") | fields

    def _device(self, name):
        dice = self._dice
        root = dice.one({"string": "0"}, {"string": "1"}, {"string": "1"}, {"int": 1})
        device = {"name": name, "attributes": {ROOT: root} if dice.chance(0.9) else {}}
        if self._is_gated and dice.uses("device taints", 0.15):
            effect, value = dice.one("NoSchedule", "NoExecute"), dice.one("", "x")
            device["taints"] = [{"key": dice.choice(TAINT_KEYS), "value": value, "effect": effect}]
        return device


def _slice(driver, pool, devices, count=1, generation=2, **fields):
    pool = {"name": pool, "generation": generation, "resourceSliceCount": count}
    return present(driver=driver, pool=pool, devices=devices, **fields)


def _in_zone(zone):
    term = {"matchExpressions": [{"key": ZONE, "operator": "In", "values": [zone]}]}
    return {"nodeSelector": {"nodeSelectorTerms": [term]}}


def _counters(slices, gibibytes):
    return {"slices": {"value": str(slices)}, "memory": {"value": f"{gibibytes}Gi"}}
