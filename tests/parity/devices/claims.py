"""Random resource claims."""

from tests.parity.devices.hardware import GPUS, MODELS, ROOT, TAINT_KEYS, cel, opaque
from tests.parity.generator.vocabulary import DEVICE_API, manifest, present

_GPU = f"device.attributes['{GPUS}']"
_GPU_SELECTORS = (
    *(f"{_GPU}.model == '{model}'" for model in MODELS),
    f"{_GPU}.index % 2 == 0",
    f"{_GPU}.index < 3",
    f"{_GPU}.healthy",  # an error for a GPU that lacks it
    f"{_GPU}.?healthy.orValue(false)",
    f"{_GPU}.firmware.isLessThan(semver('2.0.0'))",
    f"device.capacity['{GPUS}'].memory.isGreaterThan(quantity('40Gi'))",
)
_SHARED_ATTRIBUTES = (ROOT, ROOT, f"{GPUS}/model", f"{GPUS}/firmware")

ORDERED_CLASSES = ("gpu", "gpu", "gpu", "h100", "nic")
UNORDERED_CLASSES = ("disk", "disk", "any", "nic")
"""With these, kube-scheduler picks devices at random. So none of their selectors may fail."""


def alternatives(request):
    return request.get("firstAvailable") or [request["exactly"]]


def requests_of(claim):
    return claim["spec"]["devices"]["requests"] or []


def claim(dice, name, classes, *, is_gated):
    count = 0 if dice.chance(0.03) else dice.one(1, 1, 1, 2, 2, 3)
    requests = [_request(dice, f"r{index}", classes, is_gated) for index in range(count)]
    names = [each["name"] for each in requests]
    names += [f"{r['name']}/{s['name']}" for r in requests for s in r.get("firstAvailable", ())]

    def some_requests():
        return present(requests=dice.maybe(0.5, dice.some(names)))

    def constraint():
        kind = "distinctAttribute" if is_gated and dice.chance(0.3) else "matchAttribute"
        return some_requests() | {kind: dice.choice(_SHARED_ATTRIBUTES)}

    devices = {"requests": requests}
    # The error for a constraint that `All` breaks names the first device at fault.
    takes_all = any("allocationMode" in each for r in requests for each in alternatives(r))
    if dice.uses("constraints", 0.3) and not (takes_all and "disk" in classes):
        devices["constraints"] = dice.several(constraint, most=dice.one(1, 1, 2))
    if dice.uses("configs", 0.3):
        devices["config"] = dice.several(lambda: some_requests() | opaque(dice))
    return manifest(DEVICE_API, "ResourceClaim", name, "default", spec={"devices": devices})


def _request(dice, name, classes, is_gated):
    if dice.uses("firstAvailable", 0.25):
        later = 0 if is_gated else 0.08  # its two bugs together can crash kube-scheduler
        options = [
            {"name": f"s{index}", **_demand(dice, classes, is_gated, later if index else 0.2)}
            for index in range(dice.randint(1, 3))
        ]
        return {"name": name, "firstAvailable": options}
    exactly = _demand(dice, classes, is_gated, 0.12)
    if dice.uses("admin access", 0.08):
        exactly["adminAccess"] = True
    return {"name": name, "exactly": exactly}


def _demand(dice, classes, is_gated, chance_of_all):
    name = "missing" if dice.chance(0.01) else dice.choice(classes)
    demand = {"deviceClassName": name}
    # With consumable capacity on, kube-scheduler checks a request's n-th device against the n-th
    # of its slice, and crashes if there is none.
    spans_slices = is_gated and name in ("disk", "any")
    if dice.chance(chance_of_all) and not spans_slices:
        demand["allocationMode"] = "All"
    elif name != "share" and not spans_slices:
        demand["count"] = 33 if dice.chance(0.01) else dice.one(1, 1, 1, 1, 2, 2, 3)
    if name in ("gpu", "h100") and dice.chance(0.4):
        demand["selectors"] = cel(*dice.some(_GPU_SELECTORS, most=dice.one(1, 1, 2)))
    if is_gated and dice.chance(0.3):
        demand["tolerations"] = dice.several(lambda: _toleration(dice))
    if name == "share" and dice.chance(0.8):
        amounts = present(
            memory=dice.one("1Gi", "1500Mi", "3Gi", "7Gi"), cores=dice.maybe(0.2, "50")
        )
        demand["capacity"] = {"requests": amounts}
    elif is_gated and name == "gpu" and dice.chance(0.1):
        demand["capacity"] = {"requests": {"memory": "50Gi"}}
    return demand


def _toleration(dice):
    effect = dice.maybe(0.4, dice.one("NoSchedule", "NoExecute"))
    if dice.chance(0.6):
        return present(key=dice.one(None, *TAINT_KEYS), operator="Exists", effect=effect)
    return present(key=dice.choice(TAINT_KEYS), value=dice.one("", "x"), effect=effect)
