"""Builders of slices shaped like NVIDIA's, classes and claims, and a claim controller in memory."""

from benchmarks.allocations import devices_in
from scheduler.sdk import RESOURCE_CLAIMS
from scheduler.sdk.testing import pod

DRIVER = "gpu.nvidia.com"
PROTECTED = {"finalizers": ["resource.kubernetes.io/delete-protection"]}
_GROUP = "resource.k8s.io/v1"


def gpu(index, *, model="H100", memory="80Gi", root=0, uuid=None, **fields):
    attributes = {
        "type": {"string": "gpu"},
        "productName": {"string": f"NVIDIA {model}"},
        "uuid": {"string": uuid or f"GPU-{index}"},
        "cudaComputeCapability": {"version": "9.0.0"},
        "resource.kubernetes.io/pcieRoot": {"string": f"pci0000:0{root}"},
    }
    capacity = {"memory": {"value": memory}}
    return {"name": f"gpu-{index}", "attributes": attributes, "capacity": capacity, **fields}


def shared_gpu(index, *, memory="80Gi", **policy):
    """A GPU whose memory is consumable. Keywords are the fields of its request policy."""
    capacity = {"value": memory} | ({"requestPolicy": policy} if policy else {})
    return gpu(index, allowMultipleAllocations=True, capacity={"memory": capacity})


def mig(parent, profile, start, size):
    """A partition that takes `size` of its GPU's eight memory slices, from `start` on."""
    slices = {f"memory-slice-{each}": {"value": "1"} for each in range(start, start + size)}
    return {
        "name": f"gpu-{parent}-mig-{profile.replace('.', '')}-{start}",
        "attributes": {
            "type": {"string": "mig"},
            "profile": {"string": profile},
            "parentUUID": {"string": f"GPU-{parent}"},
        },
        "capacity": {"memory": {"value": f"{10 * size}Gi"}},
        "consumesCounters": [{"counterSet": f"gpu-{parent}", "counters": slices}],
    }


def counter_set(parent):
    slices = {f"memory-slice-{each}": {"value": "1"} for each in range(8)}
    return {"name": f"gpu-{parent}", "counters": slices}


def resource_slice(node_name, devices, *, name=None, pool=None, generation=1, count=1, **spec):
    """`devices` may be a number of GPUs. Without a node, give `allNodes` or `nodeSelector`."""
    if isinstance(devices, int):
        devices = [gpu(each, uuid=f"GPU-{node_name}-{each}") for each in range(devices)]
    pool = {"name": pool or node_name, "generation": generation, "resourceSliceCount": count}
    where = {"nodeName": node_name} if node_name else {}
    return {
        "apiVersion": _GROUP,
        "kind": "ResourceSlice",
        "metadata": {"name": name or f"{pool['name']}-{DRIVER}"},
        "spec": {"driver": DRIVER, "pool": pool, "devices": list(devices), **where, **spec},
    }


def selectors(*expressions):
    return [{"cel": {"expression": each}} for each in expressions]


def attribute(name):
    return f"device.attributes['{DRIVER}'].{name}"


def device_class(kind="gpu", **spec):
    """`gpu.nvidia.com`, or with "mig" `mig.nvidia.com`."""
    chosen = selectors(f"device.driver == '{DRIVER}' && {attribute('type')} == '{kind}'")
    metadata = {"name": f"{kind}.nvidia.com"}
    spec = {"selectors": chosen, **spec}
    return {"apiVersion": _GROUP, "kind": "DeviceClass", "metadata": metadata, "spec": spec}


def wanted(count=1, *expressions, kind="gpu", memory=None, **fields):
    """The fields of `exactly`, or of a subrequest. `count` may be "All"."""
    amount = {"allocationMode": "All"} if count == "All" else {"count": count}
    share = {"capacity": {"requests": {"memory": memory}}} if memory else {}
    chosen = {"selectors": selectors(*expressions)} if expressions else {}
    return {"deviceClassName": f"{kind}.nvidia.com", **amount, **chosen, **share, **fields}


def claim(name, *requests, namespace="default", **devices):
    """Each request is from `wanted`, or a list of those. They are named r0, r1 and s0, s1."""
    listed = [
        {"name": f"r{index}"}
        | (
            {"firstAvailable": [{"name": f"s{i}", **sub} for i, sub in enumerate(each)]}
            if isinstance(each, list)
            else {"exactly": each}
        )
        for index, each in enumerate(requests or [wanted()])
    ]
    return {
        "apiVersion": _GROUP,
        "kind": "ResourceClaim",
        "metadata": {"name": name, "namespace": namespace},
        "spec": {"devices": {"requests": listed, **devices}},
    }


def template(name, *requests, **options):
    made = claim(name, *requests, **options)
    return made | {"kind": "ResourceClaimTemplate", "spec": {"spec": made["spec"]}}


def allocation(node_name, *devices):
    """The status that another scheduler would write, less `reservedFor`."""
    results = [{"request": "r0", "driver": DRIVER, "pool": node_name, "device": d} for d in devices]
    name = {"key": "metadata.name", "operator": "In", "values": [node_name]}
    selector = {"nodeSelectorTerms": [{"matchFields": [name]}]}
    return {"allocation": {"devices": {"results": results}, "nodeSelector": selector}}


def using(name, *claims, **options):
    """A pod that uses these claims: by default, the one of its own name."""
    listed = [{"name": f"c{i}", "resourceClaimName": c} for i, c in enumerate(claims or [name])]
    return pod(name, resourceClaims=listed, **options)


def from_template(name, template_name, **options):
    listed = [{"name": "gpu", "resourceClaimTemplateName": template_name}]
    return pod(name, resourceClaims=listed, **options)


def with_claim(name, *requests, **options):
    """A claim, and a pod of the same name that uses it."""
    return claim(name, *requests), using(name, **options)


def devices_of(cluster, name):
    return devices_in(cluster.get(claim(name)))


def run_claim_controller(cluster):
    """Ends the reservations of a `Cluster`'s deleted pods, and deallocates after the last."""
    for each in list(cluster.view.find(RESOURCE_CLAIMS)):
        manifest = claim(each.name, namespace=each.namespace)
        consumers = cluster.get(manifest).get("status", {}).get("reservedFor", [])
        left = [c for c in consumers if cluster.get(pod(c["name"], namespace=each.namespace))]
        if left != consumers:
            cluster.patch(manifest, {"status": {"reservedFor": left} if left else None})
