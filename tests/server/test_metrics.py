from collections import defaultdict
from contextlib import closing
from dataclasses import replace

from prometheus_client.parser import text_string_to_metric_families

from scheduler.model.decode import PODS
from scheduler.sandbox import transport
from scheduler.sandbox.manifests import node, pod
from scheduler.server.metrics import ReplicaMetrics
from tests.support.waiting import wait_until


def scrape(cluster, process):
    with closing(transport.connect(process.url, transport.trusting(cluster.ca_file))) as connection:
        connection.request("GET", "/metrics")
        text = connection.getresponse().read().decode()
    return {each.name: each for each in text_string_to_metric_families(text)}


def shape(family):
    labels = defaultdict(set)
    for sample in family.samples:
        for name, value in sample.labels.items():
            labels[name].add(f"{float(value):.9g}" if name == "le" else "")
    return family.type, {sample.name for sample in family.samples}, labels


def test_the_stable_metrics_have_kube_schedulers_names_labels_and_buckets(cluster):
    # Both sample the plugins' durations, kube-scheduler in a tenth of its cycles.
    for_berth = [pod(f"ours-{n}") for n in range(10)]
    for_kube = [pod(f"theirs-{n}", schedulerName="default-scheduler") for n in range(150)]
    cluster.api.create_all([node("a"), node("b"), *for_berth, *for_kube])
    schedulers = cluster.berth(), cluster.kube_scheduler()

    def after_its_bind(process):
        families = scrape(cluster, process)
        late = ("pod_scheduling_sli", "plugin_execution")
        found = [families.get(f"scheduler_{name}_duration_seconds") for name in late]
        return all(family and family.samples for family in found) and families

    ours, theirs = (wait_until(lambda p=p: after_its_bind(p), "a bind") for p in schedulers)
    shared = {name for name in ours if name.startswith("scheduler_")}
    promised = {
        name
        for name, family in theirs.items()
        if name.startswith("scheduler_") and family.documentation.startswith("[STABLE]")
    }
    assert len(promised) >= 8
    assert promised <= shared
    assert {n: shape(ours[n]) for n in shared} == {n: shape(theirs[n]) for n in shared}
    assert ours["berth_leader"].samples[0].value == 1
    assert {"pods", "replicasets.apps"} < {
        sample.labels["kind"] for sample in ours["berth_watch_age_seconds"].samples
    }


def test_each_resource_has_one_watch_age_which_is_that_of_its_oldest_watch():
    ages = [
        (PODS, 1),
        (replace(PODS, field_selector=""), 9),
        (replace(PODS, api_version="a.io/v1", plural="groups"), 2),
        (replace(PODS, api_version="b.io/v1", plural="groups"), 3),
    ]
    *_, family = ReplicaMetrics(bool, float, int, int, lambda: ages).collect()
    shown = [(sample.labels["kind"], sample.value) for sample in family.samples]
    assert shown == [("pods", 9), ("groups.a.io", 2), ("groups.b.io", 3)]
