"""Devices and quotas in simulations and snapshots."""

import json

import pytest

from scheduler.model.errors import BerthError
from scheduler.offline.inputs.scrub import scrubbed
from scheduler.offline.simulation import changes
from scheduler.offline.simulation.report import QuotaUse, Stranded, Use, brief
from scheduler.offline.simulation.simulation import simulate
from scheduler.plugins.elastic_quota import ElasticQuota
from scheduler.sandbox.manifests import node, pod, priority_class
from tests.support import devices, quotas
from tests.support.devices import DRIVER, from_template, resource_slice, template, wanted
from tests.support.harness import configuration, merged
from tests.support.quotas import GPU, quota, team
from tests.support.simulating import inventory_of, simulated, workload

CLUSTER = node("a"), resource_slice("a", 2), devices.device_class(), template("one")
TRAINER = workload("Job", "t", from_template("t", "one"), parallelism=3)


def holder(name="old", on="a", **options):
    """A running pod, and the claim that it got from a template."""
    owner = {"apiVersion": "v1", "kind": "Pod", "name": name, "uid": name, "controller": True}
    status = devices.allocation(on, "gpu-0", "gpu-1")
    status["reservedFor"] = [{"resource": "pods", "name": name, "uid": name}]
    claim = devices.claim(f"{name}-gpu", wanted(2))
    made = {"resourceClaimStatuses": [{"name": "gpu", "resourceClaimName": f"{name}-gpu"}]}
    running = from_template(name, "one", nodeName=on, **options)
    return (
        merged(running, metadata={"uid": name}, status=made),
        merged(claim, metadata={"ownerReferences": [owner], **devices.PROTECTED}, status=status),
    )


def test_each_pod_gets_a_claim_from_its_template():
    report = simulated(*CLUSTER, TRAINER)
    assert [each.devices for each in report.placed] == [[f"{DRIVER}/a/gpu-{n}"] for n in (0, 1)]
    assert brief(report.pending[0].reason).endswith(": 1 cannot allocate all claims.")
    assert (report.devices, report.left_out) == ({DRIVER: Use(2, 0, 2)}, [])


SERVING = devices.device_class(extendedResourceName=GPU)


@pytest.mark.parametrize(
    ("waiting", "stranded"),
    [
        (from_template("p", "four"), [Stranded("a", DRIVER, 2)]),
        (pod("p", resources={GPU: 4}), [Stranded("a", DRIVER, 2)]),
        (from_template("p", "one", cpu=64), [Stranded("a", DRIVER, 2)]),
        (pod("p", cpu=64), []),
    ],
    ids=["a claim", "an extended resource", "too little cpu", "it wants no GPU"],
)
def test_devices_that_a_pending_pod_cannot_use_are_stranded(waiting, stranded):
    cluster = *CLUSTER, SERVING, resource_slice("a", 4), template("four", wanted(4)), *holder()
    assert simulated(*cluster, waiting).stranded_gpus == stranded


def test_a_missing_template_is_named():
    report = simulated(*CLUSTER, from_template("p", "other"))
    assert "ResourceClaim not created yet" in report.pending[0].reason
    assert [each.subject for each in report.left_out] == ["ResourceClaimTemplate default/other"]


def test_a_running_pod_whose_claim_is_not_in_the_files_is_named():
    (omission,) = simulated(*CLUSTER, holder()[0]).left_out
    assert "such as Pod default/old, so their devices count as free" in omission.reason


def test_a_request_in_the_form_of_an_earlier_version_is_refused():
    old = merged(template("one"), spec={"spec": {"devices": {"requests": [{"name": "gpu"}]}}})
    with pytest.raises(BerthError, match=r"spec.spec.devices.requests\[0\]: it needs `exactly`"):
        inventory_of(old)


def test_a_victim_frees_its_devices():
    urgent = from_template("urgent", "one", priorityClassName="high")
    report = simulated(*CLUSTER, *holder(), priority_class("high", 9), urgent)
    assert [each.name for each in (*report.preempted, *report.placed)] == ["old", "urgent"]
    assert report.devices == {DRIVER: Use(2, 2, 1)}


OLD, ITS_CLAIM = holder()
OWNER = {"apiVersion": "batch/v1", "kind": "Job", "name": "t", "controller": True}


@pytest.mark.parametrize(
    ("metadata", "placed"),
    [
        ({}, 0),
        ({"deletionTimestamp": "2000-01-01T00:00:00Z"}, 2),
        ({"ownerReferences": [OWNER]}, 2),
    ],
    ids=["not while it stays", "when it terminates", "when a rollout replaces it"],
)
def test_so_does_a_pod_that_goes(metadata, placed):
    report = simulated(*CLUSTER, merged(OLD, metadata=metadata), ITS_CLAIM, TRAINER)
    assert len(report.placed) == placed


def test_a_drained_pod_gets_the_devices_of_an_added_node():
    inventory = inventory_of(*CLUSTER, OLD, ITS_CLAIM)
    assert changes.add_nodes(inventory.objects, "a", 2) == []
    changes.drain(inventory.objects, ["a", "a-copy-1"])
    report = simulate(inventory, configuration().settings)
    assert report.placed[0].devices == [f"{DRIVER}/a-copy-2/gpu-{n}" for n in (0, 1)]
    assert report.devices == {DRIVER: Use(2, 0, 2)}


@pytest.mark.parametrize("sample", [from_template("t", "one"), TRAINER])
def test_counting_what_fits_makes_claims(sample):
    *cluster, its_template = CLUSTER
    assert simulated(*cluster, its_template, fit=[sample]).fit.count == 2
    assert simulated(*cluster, fit=[sample, its_template]).fit.count == 2


def test_drivers_meet_binding_conditions():
    attached = devices.gpu(0, bindingConditions=["Ready"], bindingFailureConditions=["Failed"])
    report = simulated(*CLUSTER, resource_slice("a", [attached]), from_template("p", "one"))
    assert [each.name for each in report.placed] == ["p"]


CONFIG = [{"opaque": {"driver": DRIVER, "parameters": {"token": "SECRET"}}}]
STATUS = devices.allocation("a", "gpu-0")
STATUS["allocation"]["devices"]["config"] = CONFIG
STATUS["devices"] = [{"driver": DRIVER, "pool": "a", "device": "gpu-0", "data": {"a": "SECRET"}}]
COPY = {"annotations": {"kubectl.kubernetes.io/last-applied-configuration": "SECRET"}}


@pytest.mark.parametrize(
    "leaky",
    [
        merged(devices.device_class(config=CONFIG), metadata=COPY),
        template("t", config=CONFIG),
        merged(devices.claim("c", config=CONFIG), status=STATUS),
    ],
    ids=lambda each: each["kind"],
)
def test_what_only_a_driver_reads_is_not_saved(leaky):
    assert "SECRET" not in json.dumps(scrubbed(leaky))
    assert inventory_of(scrubbed(leaky)).objects


def test_attributes_are_saved_whatever_their_names():
    named = devices.gpu(0) | {"attributes": {n: {"string": "x"} for n in ("env", "args", "opaque")}}
    assert scrubbed(resource_slice("a", [named])) == resource_slice("a", [named])


BORROWERS = [team("a", [n], nodeName=f"n{n // 2}")[0] for n in range(4)]
TEAMS = *quotas.gpu_nodes(2), *BORROWERS, *team("b", 2)


@pytest.mark.parametrize("dialect", [quotas.PLUGINS, quotas.KOORDINATOR])
def test_a_raised_guarantee_is_reclaimed(dialect):
    before = quota("a", 4, 4, dialect=dialect), quota("b", 0, dialect=dialect)
    after = quota("a", 3, 4, dialect=dialect), quota("b", 1, 1, dialect=dialect)
    assert simulated(*TEAMS, *before, plugins=[ElasticQuota]).preempted == []
    report = simulated(*TEAMS, *before, *after, plugins=[ElasticQuota])
    (victim,) = report.preempted
    assert (victim.namespace, victim.by, "quota b/b" in victim.reason) == ("a", "b/b-0", True)
    assert report.quotas == [
        QuotaUse("a", "a", GPU, 3, 4, 4, 3),
        QuotaUse("b", "b", GPU, 1, 1, 0, 1),
    ]


def test_a_limit_that_the_new_quota_drops_is_gone():
    cluster = *quotas.gpu_nodes(1), *team("a", 2), quota("a", 0, 1)
    assert len(simulated(*cluster, plugins=[ElasticQuota]).placed) == 1
    assert len(simulated(*cluster, quota("a", 0), plugins=[ElasticQuota]).placed) == 2


def test_a_fair_share_is_reclaimed_from_pods_that_have_only_just_started():
    report = simulated(*TEAMS, quota("a", 0, 4), quota("b", 0, 4), plugins=[ElasticQuota])
    assert [each.after for each in report.quotas] == [2, 2]


def test_a_bad_quota_is_named_and_so_are_quotas_that_do_not_apply():
    (bad,) = simulated(
        node("a", resources={GPU: 4}), quota("a", 3, 2), plugins=[ElasticQuota]
    ).left_out
    assert bad.reason.startswith("ElasticQuota a/a: its min of 3")
    (off,) = simulated(node("a"), pod("p"), quota("a", 1)).left_out
    assert "enable the plugin ElasticQuota" in off.reason
