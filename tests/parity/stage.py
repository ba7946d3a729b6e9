"""Putting a scenario's objects into the real API server."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

from scheduler.model.errors import ApiError
from scheduler.sandbox import manifests
from tests.parity.generator.vocabulary import (
    DEVICE_API,
    NAMESPACES,
    OVERHEADS,
    PRIORITY_CLASSES,
    manifest,
)
from tests.support.waiting import wait_until

_GROUPS = {
    "/api/v1": (
        "namespaces nodes services replicationcontrollers persistentvolumes persistentvolumeclaims"
        " pods"
    ),
    "/apis/apps/v1": "replicasets statefulsets",
    "/apis/policy/v1": "poddisruptionbudgets",
    "/apis/storage.k8s.io/v1": (
        "storageclasses csinodes csidrivers csistoragecapacities volumeattachments"
    ),
}
COLLECTIONS = {
    plural: f"{root}/{plural}" for root, plurals in _GROUPS.items() for plural in plurals.split()
}
"""What kube-scheduler reads for pods without resource claims."""
DEVICE_COLLECTIONS = {
    plural: f"/apis/{DEVICE_API}/{plural}"
    for plural in ("deviceclasses", "resourceslices", "resourceclaims")
}

# Claims name the UIDs of pods, and volumes those of claims.
_WAVES = {"PersistentVolumeClaim": 1, "ResourceClaim": 1, "PersistentVolume": 2}


def prepare(api):
    """Makes what all scenarios share, and returns once admission knows of it."""
    api.create_all(manifests.namespace(name) for name in NAMESPACES if name != "default")
    api.create_all(manifests.priority_class(n, **each) for n, each in PRIORITY_CLASSES.items())
    api.create_all(
        manifest("node.k8s.io/v1", "RuntimeClass", name, handler=name, overhead={"podFixed": each})
        for name, each in OVERHEADS.items()
    )
    for name in PRIORITY_CLASSES:
        wait_until(lambda name=name: _admits(api, name), f"admission to know of class {name}")


def build(api, scenario, collections=COLLECTIONS):
    """Returns every object by plural, once a scheduler that starts now will list just these."""
    for name, labels in scenario.namespace_labels.items():
        api.patch(f"{COLLECTIONS['namespaces']}/{name}", {"metadata": {"labels": labels}})
    uids = {}
    with ThreadPoolExecutor(4) as pool:
        for wave in range(3):
            objects = [obj for obj in scenario.objects if _WAVES.get(obj["kind"], 0) == wave]
            created = list(pool.map(partial(_create, api, uids), objects))
            uids |= {obj["metadata"]["name"]: obj["metadata"]["uid"] for obj in created}
        lists = pool.map(lambda path: _settled_list(api, path), collections.values())
        return dict(zip(collections, lists, strict=True))


def _admits(api, priority_class):
    pod = manifests.pod("probe", priorityClassName=priority_class)
    try:
        return api.request("POST", "/api/v1/namespaces/default/pods", pod, dryRun="All")
    except ApiError as error:
        if error.status != 403:
            raise
        return None


def _create(api, uids, obj):
    references = [*obj["metadata"].get("ownerReferences", ()), obj.get("spec", {}).get("claimRef")]
    for reference in filter(None, references):
        if "uid" not in reference:
            reference["uid"] = uids[reference["name"]]
    created = api.create(obj)
    if "status" in obj and obj["kind"] != "Node":
        api.patch(f"{api.path(obj)}/status", {"status": obj["status"]})
    if "finalizers" in obj["metadata"]:
        api.delete(api.path(obj), grace=None)
    return created


def _settled_list(api, path):
    """Informers list from the API server's cache, which trails etcd."""
    stored = api.list(path)
    wait_until(
        lambda: _versions(api.list(path, resourceVersion=0)) == _versions(stored),
        f"the API server's cache of {path}",
    )
    return stored


def _versions(objects):
    return {obj["metadata"]["resourceVersion"] for obj in objects}
