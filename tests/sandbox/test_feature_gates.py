from scheduler.sandbox.manifests import node, pod
from tests.support.waiting import wait_until

API = "resource.k8s.io/v1"


def test_every_program_gets_the_gates(gated_sandbox):
    """Two pods share one device, which only consumable capacity allows."""
    device = {"name": "gpu", "allowMultipleAllocations": True}
    pool = {"name": "a", "resourceSliceCount": 1}
    request = {"name": "gpu", "exactly": {"deviceClassName": "gpu"}}
    specs = {
        "DeviceClass": {},
        "ResourceSlice": {"driver": "a.com", "nodeName": "a", "pool": pool, "devices": [device]},
        "ResourceClaimTemplate": {"spec": {"devices": {"requests": [request]}}},
    }
    claims = [{"name": "gpu", "resourceClaimTemplateName": "gpu"}]
    api = gated_sandbox.api
    api.create(node("a"))
    for kind, spec in specs.items():
        api.create({"apiVersion": API, "kind": kind, "metadata": {"name": "gpu"}, "spec": spec})
    for name in "xy":
        api.create(pod(name, scheduler_name="default-scheduler", resourceClaims=claims))
    gated_sandbox.controller_manager(["resourceclaim-controller"])
    gated_sandbox.kube_scheduler()
    wait_until(
        lambda: len(api.list("/api/v1/pods", fieldSelector="spec.nodeName=a")) == 2, "two binds"
    )
