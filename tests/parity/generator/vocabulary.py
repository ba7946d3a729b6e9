"""The few names that all objects share, so that they often meet."""

HOSTNAME = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
REGION = "topology.kubernetes.io/region"
BETA_ZONE = "failure-domain.beta.kubernetes.io/zone"
BETA_REGION = "failure-domain.beta.kubernetes.io/region"

NODE_LABELS = {
    ZONE: ("geo-east-a", "geo-east-b", "geo-west-a"),
    REGION: ("geo-east", "geo-west"),
    "rack": ("r1", "r2", "r3", "r4", ""),
    "disk": ("ssd", "hdd"),
    "generation": ("1", "2", "03", "10", "new"),
}
TOPOLOGY_KEYS = (HOSTNAME, ZONE, REGION, "rack")
POD_LABELS = {"app": ("web", "db", "cache"), "tier": ("front", "back")}
REVISIONS = ("1", "2")
NAMESPACES = ("default", "blue", "green")
NAMESPACE_LABELS = {"team": ("a", "b"), "stage": ("live", "test")}

TAINT_KEYS = ("dedicated", "spot", "node.kubernetes.io/unschedulable")
TAINT_VALUES = ("", "x", "y")
TAINT_EFFECTS = ("NoSchedule", "NoExecute", "PreferNoSchedule")

DEVICE_API = "resource.k8s.io/v1"

GPU = "vendor.example/gpu"
LICENCE = "other.example/licence"
HUGE_PAGES = "hugepages-2Mi"

IMAGE_MEBIBYTES = {
    "web:1": 310,
    "web:latest": 95,
    "db": 700,
    "db:latest": 1400,
    "registry.example:5000/cache:latest": 2900,
    "registry.example/model@sha256:" + "ab" * 32: 9000,
    "tiny:1": 12,
}
POD_IMAGES = (*IMAGE_MEBIBYTES, "web", "registry.example:5000/cache", "unheard-of")

# Admission reads these two kinds from a cache, so they are made once for all scenarios.
PRIORITY_CLASSES = {
    "lowest": {"value": -2_000_000_000},
    "low": {"value": -5},
    "middle": {"value": 100},
    "upper": {"value": 101},
    "high": {"value": 1000},
    "polite": {"value": 1000, "preemptionPolicy": "Never"},
    "highest": {"value": 1_000_000_000},
}
OVERHEADS = {"light": {"cpu": "33m"}, "heavy": {"cpu": "250m", "memory": "120000400m"}}


def present(**fields):
    return {name: value for name, value in fields.items() if value is not None}


def manifest(api_version, kind, name, namespace=None, metadata=None, **fields):
    metadata = present(name=name, namespace=namespace) | (metadata or {})
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **present(**fields)}
