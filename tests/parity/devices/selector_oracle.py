"""What the real kube-scheduler says of selectors, for one device."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

from scheduler.model.errors import ApiError
from scheduler.sandbox import manifests
from tests.parity.generator.vocabulary import DEVICE_API, manifest

DRIVER = "gpu.example.com"
ATTRIBUTES = {
    "type": {"string": "gpu"},
    "productName": {"string": "NVIDIA A100-SXM4-80GB"},
    "uuid": {"string": "GPU-4cf8db2d-06c0-7d70-1a51-e59b25b2c16c"},
    "address": {"string": "10.1.2.3"},
    "digits": {"string": "042"},
    "index": {"int": 3},
    "one": {"int": 1},
    "healthy": {"bool": True},
    "driverVersion": {"version": "550.54.15"},
    "firmware": {"version": "1.0.0-rc.2+a1"},
    f"{DRIVER}/qualified": {"int": 7},
    "resource.kubernetes.io/pcieRoot": {"string": "pci0000:00"},
}
CAPACITY = {"memory": "80Gi", "large": "100Ti", "share": "1500m"}

# It follows each selector, and fails. So no pod takes the device, and a match shows as this error.
_WITNESS = "device.attributes[''].matched"
_ERROR = "selector #0: CEL runtime error: "
_PODS = "/api/v1/namespaces/default/pods"
_CONFIG = {
    "clientConnection": {"qps": 5000, "burst": 5000},
    "podInitialBackoffSeconds": 3600,
    "podMaxBackoffSeconds": 3600,
}


def expand(line):
    """Writes out the shorthand that selectors.txt describes."""
    if line.startswith("show "):
        line = f"{{'?': true}}[string({line.removeprefix('show ')})]"
    line = line.replace("ATTR", f"device.attributes['{DRIVER}']")
    return line.replace("CAP", f"device.capacity['{DRIVER}']")


def verdicts(sandbox, expressions):
    """By expression: True, False, an error's text, or the `ApiError` that refused the claim."""
    api, names = sandbox.api, {f"p{at}": each for at, each in enumerate(expressions)}
    with sandbox.scratch():
        api.create_all(_cluster())
        with ThreadPoolExecutor(8) as pool:
            refusals = list(pool.map(partial(_submit, api), names, expressions))
        found = {each: why for each, why in zip(expressions, refusals, strict=True) if why}
        version = api.get(_PODS, limit=1)["metadata"]["resourceVersion"]
        with api.watch(_PODS, resourceVersion=version) as events:
            sandbox.kube_scheduler(_CONFIG)
            while len(found) < len(set(expressions)):
                pod = next(events)["object"]
                (condition,) = pod["status"]["conditions"]
                found[names[pod["metadata"]["name"]]] = _verdict(condition["message"])
    return found


def _cluster():
    capacity = {name: {"value": value} for name, value in CAPACITY.items()}
    spec = {
        "driver": DRIVER,
        "nodeName": "node",
        "pool": {"name": "node", "resourceSliceCount": 1},
        "devices": [{"name": "gpu", "attributes": ATTRIBUTES, "capacity": capacity}],
    }
    yield manifests.node("node")
    yield manifest(DEVICE_API, "DeviceClass", "any", spec={})
    yield manifest(DEVICE_API, "ResourceSlice", "slice", spec=spec)


def _submit(api, name, expression):
    selectors = [{"cel": {"expression": each}} for each in (expression, _WITNESS)]
    request = {"name": "r", "exactly": {"deviceClassName": "any", "selectors": selectors}}
    try:
        api.create(
            manifest(DEVICE_API, "ResourceClaim", name, spec={"devices": {"requests": [request]}})
        )
    except ApiError as refusal:
        if refusal.status != 422:
            raise
        return refusal
    claims = [{"name": "c", "resourceClaimName": name}]
    api.create(manifests.pod(name, scheduler_name="default-scheduler", resourceClaims=claims))
    return None


def _verdict(message):
    if "cannot allocate all claims" in message:
        return False
    if message.endswith("selector #1: CEL runtime error: no such key: matched"):
        return True
    return message.partition(_ERROR)[2] or message
