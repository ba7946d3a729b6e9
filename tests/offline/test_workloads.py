"""Each kind of workload gives its pods and its gang. tests/e2e has the real controllers."""

import re
from collections import defaultdict

import pytest

from scheduler.model.errors import BerthError
from scheduler.offline.admission.objects import NAMESPACED
from scheduler.offline.simulation import changes
from scheduler.offline.simulation.report import Fit
from scheduler.offline.simulation.simulation import simulate
from scheduler.offline.workloads import WORKLOADS, kubeflow
from scheduler.sandbox.manifests import node, pod
from tests.support import dialects, gangs
from tests.support.harness import configuration, merged
from tests.support.simulating import inventory_of, manifest, simulated, workload
from tests.support.specs import HOST, ZONE, apart

PLAIN = {"metadata": {"labels": {"app": "w"}}, "spec": pod("w", cpu=3)["spec"]}
MARKED = merged(PLAIN, metadata={"annotations": dialects.ONE_ANNOTATION})
JOB = {"parallelism": 4, "template": MARKED}
RAY = {
    "headGroupSpec": {"template": PLAIN},
    "workerGroupSpecs": [{"groupName": "g", "replicas": 3, "template": PLAIN}],
}


def of_kind(kind, api_version=None, **spec):
    api_version = api_version or next(version for version, name in WORKLOADS if name == kind)
    return manifest(api_version, kind, "w", spec=spec)


def job_set(template=MARKED):
    sizes = {"lead": (1, 2), "rest": (2, 1)}
    parts = [
        {
            "name": name,
            "replicas": n,
            "template": {"spec": {"parallelism": p, "template": template}},
        }
        for name, (n, p) in sizes.items()
    ]
    return of_kind("JobSet", replicatedJobs=parts)


def lws(template=MARKED, size=4, **spec):
    group = {"size": size, "workerTemplate": template}
    return of_kind("LeaderWorkerSet", leaderWorkerTemplate=group, **spec)


def training(kind="PyTorchJob", api_version=None, **spec):
    roles = {"Master": {"template": PLAIN}, "Worker": {"replicas": 3, "template": PLAIN}}
    return of_kind(kind, api_version, **{kubeflow.REPLICA_FIELDS[kind]: roles}, **spec)


def volcano(**spec):
    tasks = [{"name": name, "replicas": n, "template": PLAIN} for name, n in (("ps", 1), ("w", 3))]
    return of_kind("Job", "batch.volcano.sh/v1alpha1", tasks=tasks, **spec)


GANGS_OF_FOUR = {
    "Job": of_kind("Job", **JOB),
    "CronJob": of_kind("CronJob", jobTemplate={"spec": JOB}),
    "JobSet": job_set(),
    "LeaderWorkerSet": lws(),
    **{kind: training(kind) for kind in kubeflow.REPLICA_FIELDS},
    "MPIJob v2": training("MPIJob", "kubeflow.org/v2beta1"),
    "RayCluster": of_kind("RayCluster", **RAY),
    "RayJob": of_kind("RayJob", rayClusterSpec=RAY, submissionMode="HTTPMode"),
    "RayService": of_kind("RayService", rayClusterConfig=RAY),
    "Volcano": volcano(),
}


def nodes(count, **fields):
    return [node(f"n{number}", **fields) for number in range(count)]


def pods_of(*manifests):
    objects = inventory_of(*manifests).objects
    return {key.name: each for key, each in objects.items() if key.kind == "Pod"}


def test_every_workload_has_a_namespace():
    assert {kind for _, kind in WORKLOADS} <= NAMESPACED


@pytest.mark.parametrize("kind", GANGS_OF_FOUR)
def test_a_gang_is_placed_whole_or_not_at_all_and_counted_whole(kind):
    short = simulated(*nodes(3), GANGS_OF_FOUR[kind])
    assert (len(short.placed), len(short.pending)) == (0, 4)
    assert "room for 3 of 4" in short.pending[0].reason
    enough = simulated(*nodes(15), GANGS_OF_FOUR[kind], fit=[GANGS_OF_FOUR[kind]])
    assert (len(enough.placed), enough.left_out) == (4, [])
    assert (enough.fit.count, enough.fit.pods_each) == (2, 4)


@pytest.mark.parametrize("kind", GANGS_OF_FOUR)
def test_an_export_makes_only_the_pod_that_it_lacks_and_a_manifest_replaces_all(kind):
    exported = merged(GANGS_OF_FOUR[kind], metadata={"uid": "u"})
    objects = inventory_of(exported).objects
    *others, lost = (each for key, each in objects.items() if key.kind == "Pod")
    running = [merged(each, spec={"nodeName": "n0"}) for each in others]
    cluster = *nodes(5), *running, *(e for k, e in objects.items() if k.name == "w-next")
    assert [e.name for e in simulated(*cluster, exported).placed] == [lost["metadata"]["name"]]
    assert len(simulated(*cluster, GANGS_OF_FOUR[kind]).placed) == 4


@pytest.mark.parametrize(
    ("given", "placed"),
    [
        (job_set(PLAIN), 3),
        (lws(PLAIN), 3),
        (lws(size=2, replicas=2), 2),
        (volcano(minAvailable=2), 3),
        (training(runPolicy={"schedulingPolicy": {"minAvailable": 2}}), 3),
        (of_kind("RayCluster", **RAY, enableInTreeAutoscaling=True), 3),
        (of_kind("ReplicationController", replicas=4, template=PLAIN), 3),
    ],
)
def test_a_smaller_gang_or_none(given, placed):
    report = simulated(*nodes(3), given)
    assert (len(report.placed), len(report.pending)) == (placed, 4 - placed)


def test_ray_has_the_pods_and_containers_that_its_operator_adds():
    group = {"groupName": "g", "replicas": 9, "maxReplicas": 2, "numOfHosts": 2, "template": PLAIN}
    off = group | {"groupName": "off", "suspend": True}
    cluster = RAY | {"workerGroupSpecs": [group, off], "enableInTreeAutoscaling": True}
    report = simulated(node("a", cpu=64), of_kind("RayJob", rayClusterSpec=cluster))
    names = ["w-head-0", *(f"w-g-worker-{n}" for n in range(4)), "w-submitter-0"]
    assert [each.name for each in report.placed] == names
    assert report.resources["cpu"].after == 5 * 3000 + 500 + 500


@pytest.mark.parametrize(
    ("given", "key"),
    [
        (lws(PLAIN, size=2, replicas=3), "leaderworkerset.sigs.k8s.io/exclusive-topology"),
        (job_set(PLAIN), "alpha.jobset.sigs.k8s.io/exclusive-topology"),
    ],
)
def test_exclusive_placement_gives_each_group_a_domain(given, key):
    zones = [node(name, cpu=64, labels={ZONE: name}) for name in "ab"]
    report = simulated(*zones, merged(given, metadata={"annotations": {key: ZONE}}))
    groups = defaultdict(set)
    for each in report.placed:
        groups[each.node].add(re.match(r"w-(lead-|rest-)?\d", each.name)[0])
    assert report.pending
    assert [len(each) for each in groups.values()] == [1, 1]


def test_a_daemon_set_has_a_pod_for_each_node_that_suits_it_and_for_added_ones():
    agent = workload("DaemonSet", "d", pod("d", cpu=2, nodeSelector={"os": "linux"}))
    linux = {"labels": {"os": "linux"}}
    inventory = inventory_of(
        node("cordoned", unschedulable=True, **linux),
        node("small", cpu=1, **linux),
        node("tainted", taints=[{"key": "k", "effect": "NoSchedule"}], **linux),
        node("windows"),
        agent,
    )
    changes.add_nodes(inventory.objects, "cordoned", 1)
    report = simulate(inventory, configuration().settings)
    assert [each.node for each in report.placed] == ["cordoned", "cordoned-copy-1"]
    assert [each.name for each in report.pending] == ["d-small"]


def test_namesakes_of_different_kinds_keep_their_pods():
    assert (
        len(pods_of(*(workload(kind, "w") for kind in ("Deployment", "StatefulSet", "Job")))) == 3
    )


@pytest.mark.parametrize(
    ("given", "note"),
    [
        (
            workload("Job", "w", suspend=True),
            "is suspended, and was simulated as if it were resumed",
        ),
        (
            workload("Deployment", "w", replicas=0),
            "makes no pods: it has finished, or is scaled to zero",
        ),
        (workload("DaemonSet", "w"), "makes no pods: no node matches it"),
        (
            merged(job_set(), spec={"startupPolicy": {"startupPolicyOrder": "InOrder"}}),
            "starts its parts one after another; all were placed at once",
        ),
        (training(), "is a gang of 4, as when its operator has gang scheduling on"),
    ],
)
def test_what_is_assumed_is_said(given, note):
    assert inventory_of(given).notes == [f"{given['kind']} default/w {note}."]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (lws(replicas=2**31 - 1), "spec.replicas: the workloads make more than 500,000"),
        (job_set({"spec": {}}), r"replicatedJobs\[0\].template.spec.template.spec: .*`containers`"),
        (of_kind("PyTorchJob"), "PyTorchJob w: spec: .*`pytorchReplicaSpecs`"),
        (of_kind("RayJob"), "it needs a `rayClusterSpec`"),
        (workload("DaemonSet", "w", pod("w", nodeSelector=[1])), "spec.template.spec.nodeSelector"),
    ],
)
def test_a_fault_names_its_field(given, message):
    with pytest.raises(BerthError, match=message):
        inventory_of(given)


@pytest.mark.parametrize("dialect", ["volcano", "kai", "native", "yunikorn", "kueue"])
def test_counting_gangs_of_bare_pods(dialect):
    objects, pods = getattr(dialects, dialect)("g", 3, cpu=3)
    fit = simulated(*nodes(7), fit=[*objects, *pods]).fit
    assert (fit.count, fit.pods_each) == (2, 3)


@pytest.mark.parametrize("is_in_the_cluster", [False, True])
def test_counting_gangs_of_a_job_and_its_pod_group(is_in_the_cluster):
    group, member = gangs.group("g", 3), gangs.members("g", 1, cpu=3)[0]
    labels = {"metadata": {"labels": member["metadata"]["labels"]}}
    job = of_kind("Job", parallelism=3, template=PLAIN | labels)
    cluster, file = ([group], [job]) if is_in_the_cluster else ([], [job, group])
    fit = simulated(*nodes(7), *cluster, fit=file).fit
    assert (fit.count, fit.pods_each, "room for 1 of 3" in fit.reason) == (2, 3, True)


def test_the_rules_of_counted_pods_hold_among_all_of_them():
    rule = apart({"topologyKey": HOST, "labelSelector": {"matchLabels": {"job-name": "w"}}})
    fit = simulated(*nodes(70), fit=[workload("Job", "w", pod("w", **rule))]).fit
    assert fit == Fit("w", 70, fit.reason)


UNCOUNTED = of_kind("Deployment", template=PLAIN)


def test_a_manifest_without_replicas_keeps_as_many_as_run():
    running = pods_of(merged(UNCOUNTED, spec={"replicas": 3})).values()
    assert len(pods_of(*running, UNCOUNTED)) == 3
    assert len(pods_of(*running, merged(UNCOUNTED, spec={"replicas": 2}))) == 2


@pytest.mark.parametrize(("replicas", "made"), [(None, 4), (2, 4), (5, 5), (0, 0)])
def test_an_autoscaler_raises_the_replicas_to_its_minimum(replicas, made):
    spec = {"scaleTargetRef": {"kind": "Deployment", "name": "w"}, "minReplicas": 4}
    autoscaler = manifest("autoscaling/v2", "HorizontalPodAutoscaler", "w", spec=spec)
    assert len(pods_of(autoscaler, merged(UNCOUNTED, spec={"replicas": replicas}))) == made


@pytest.mark.parametrize(
    ("api_version", "kind", "spec", "what"),
    [
        ("example.com/v1", "Database", {"resources": {"requests": {"cpu": "8"}}}, ["pods"]),
        ("example.com/v1", "Database", {"image": "db"}, ["pods"]),
        ("example.com/v1", "Backup", {"resources": {"requests": {"storage": "1Gi"}}}, []),
        ("v1", "ResourceQuota", {"hard": {"cpu": "1"}}, ["object"]),
    ],
)
def test_a_kind_that_may_make_or_stop_pods_is_named(api_version, kind, spec, what):
    left_out = inventory_of(manifest(api_version, kind, "x", spec=spec)).left_out
    assert [each.what for each in left_out] == what


def test_what_is_assumed_of_the_counted_workload_is_said():
    assert "as when its operator" in simulated(*nodes(4), fit=[training()]).notes[0]
