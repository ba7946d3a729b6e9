"""Small builders of storage objects, which the real API server accepts too."""

from scheduler.sandbox import manifests

DRIVER = "disks.example.com"
HOST = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
BETA_ZONE = "failure-domain.beta.kubernetes.io/zone"
SELECTED_NODE = "volume.kubernetes.io/selected-node"
BOUND = {"pv.kubernetes.io/bind-completed": "yes"}


def three_nodes():
    """a and b are in the east, and c is in the west."""
    zones = {"a": "east", "b": "east", "c": "west"}
    return [manifests.node(name, labels={ZONE: zone}) for name, zone in zones.items()]


def pod(name, *volumes, **fields):
    """A volume is the name of a claim, or a volume source."""
    sources = [
        {"persistentVolumeClaim": {"claimName": each}} if isinstance(each, str) else each
        for each in volumes
    ]
    named = [{"name": f"v{number}", **source} for number, source in enumerate(sources)]
    return manifests.pod(name, volumes=named, **fields)


def ephemeral(class_name="local"):
    spec = claim("", class_name)["spec"]
    return {"ephemeral": {"volumeClaimTemplate": {"spec": spec}}}


def storage_class(name="local", provisioner="kubernetes.io/no-provisioner", **fields):
    fields = {"volumeBindingMode": "WaitForFirstConsumer", **fields}
    return _storage("StorageClass", name, provisioner=provisioner, **fields)


def dynamic_class(**fields):
    return storage_class("dynamic", DRIVER, **fields)


def only_in(*zones):
    return [{"matchLabelExpressions": [{"key": ZONE, "values": list(zones)}]}]


def claim(name, class_name="local", size="1Gi", *, meta=None, phase="Pending", **spec):
    return {
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": {"name": name, "namespace": "default", **(meta or {})},
        "spec": {
            "storageClassName": class_name,
            "accessModes": ["ReadWriteOnce"],
            "resources": {"requests": {"storage": size}},
            **spec,
        },
        "status": {"phase": phase},
    }


def volume(name, *terms, size="1Gi", class_name="local", meta=None, phase="Available", **spec):
    """A term is a node's name, the values that labels must have, or a whole node selector term."""
    if not {"awsElasticBlockStore", "gcePersistentDisk", "hostPath"} & spec.keys():
        spec.setdefault("csi", {"driver": DRIVER, "volumeHandle": name})
    if terms:
        spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": [_term(each) for each in terms]}}
    return {
        "apiVersion": "v1",
        "kind": "PersistentVolume",
        "metadata": {"name": name, **(meta or {})},
        "spec": {
            "storageClassName": class_name,
            "accessModes": ["ReadWriteOnce"],
            "capacity": {"storage": size},
            **spec,
        },
        "status": {"phase": phase},
    }


def reference(claim_name, **fields):
    return {"namespace": "default", "name": claim_name, **fields}


def bound(name, *terms, modes=("ReadWriteOnce",), **volume_fields):
    """A claim, and the volume `pv-<name>` that it is bound to."""
    pv = volume(f"pv-{name}", *terms, claimRef=reference(name), phase="Bound", **volume_fields)
    meta = {"annotations": BOUND}
    return [pv, claim(name, meta=meta, volumeName=f"pv-{name}", accessModes=modes, phase="Bound")]


def csi_node(name, limit=None, driver=DRIVER, migrated=None):
    entry = {"name": driver, "nodeID": name}
    if limit is not None:
        entry["allocatable"] = {"count": limit}
    manifest = _storage("CSINode", name, spec={"drivers": [entry]})
    if migrated:
        annotations = {"storage.alpha.kubernetes.io/migrated-plugins": migrated}
        manifest["metadata"]["annotations"] = annotations
    return manifest


def csi_driver(tracks_capacity=True, **spec):
    return _storage("CSIDriver", DRIVER, spec={"storageCapacity": tracks_capacity, **spec})


def required_driver():
    return csi_driver(False, preventPodSchedulingIfMissing=True)


def capacity(name, labels, size, class_name="dynamic", **fields):
    if labels is not None:
        fields["nodeTopology"] = {"matchLabels": labels}
    manifest = _storage(
        "CSIStorageCapacity", name, storageClassName=class_name, capacity=size, **fields
    )
    manifest["metadata"]["namespace"] = "default"
    return manifest


def attachment(volume_name, node_name):
    source = {"persistentVolumeName": volume_name}
    spec = {"attacher": DRIVER, "nodeName": node_name, "source": source}
    return _storage("VolumeAttachment", f"{volume_name}-{node_name}", spec=spec)


def _term(term):
    if isinstance(term, str):
        term = {HOST: term}
    if term.keys() <= {"matchExpressions", "matchFields"}:
        return term
    tests = [{"key": key, "operator": "In", "values": value.split()} for key, value in term.items()]
    return {"matchExpressions": tests}


def _storage(kind, name, **fields):
    return {"apiVersion": "storage.k8s.io/v1", "kind": kind, "metadata": {"name": name}, **fields}
