"""What `berth explain` says of quotas."""

import pytest

from scheduler.plugins.elastic_quota import ElasticQuota
from scheduler.sandbox.manifests import node, pod
from tests.support import explaining
from tests.support.harness import merged
from tests.support.quotas import GPU, Q, condition, gpu_nodes, in_gang, quota, team, with_quotas


def asked(subject, *others):
    return explaining.asked(subject, *others, plugins=[ElasticQuota])


def placed(pods, node_name="n0"):
    return [merged(each, spec={"nodeName": node_name}) for each in pods]


def test_a_limit_is_given_in_figures_with_what_would_lift_it():
    (subject,) = team("a", [9], gpus=2)
    answer = asked(subject, *gpu_nodes(1, 8), quota("a", 1, 3), *placed(team("a", 2)))
    assert answer.causes == [
        f"Quota a/a uses 2 of its max of 3 {GPU}, and the pod needs 2 (borrowed: 1 by a/a). "
        f"It would be within that limit if pods that use 1 {GPU} of it ended, "
        f"or if the max of quota a/a were raised to 4 {GPU}."
    ]
    assert (answer.condition, answer.suggestions) == ("OverQuota", [])
    assert answer.notes == [
        f"It is charged to quota a/a, which uses 2 {GPU} (guaranteed 1, max 3)."
    ]
    assert asked(subject, *gpu_nodes(1, 8), quota("a", 1, 4), *placed(team("a", 2))).state == "fits"


def test_the_max_that_a_gang_needs_counts_all_its_members():
    first, *others = team("a", 5, **in_gang(5))
    answer = asked(first, *others, *gpu_nodes(1, 8), quota("a", max=2))
    assert answer.causes[0].endswith(f"if the max of quota a/a were raised to 5 {GPU}.")
    assert answer.condition == "OverQuota"


def test_a_request_is_lowered_to_what_the_quota_has_left():
    answer = asked(pod("p", namespace="a", cpu=3), node("n"), quota("a", max={"cpu": "2"}))
    assert [each.changes for each in answer.suggestions] == [["lower the cpu request from 3 to 2"]]


def test_a_pod_beyond_the_min_is_told_to_become_preemptible():
    (subject,) = team("a", 1, gpus=2, labels={f"{Q}preemptible": "false"})
    suggestions = asked(subject, *gpu_nodes(1, 8), quota("a", 1, 8)).suggestions
    assert [f"remove the label {Q}preemptible"] in [each.changes for each in suggestions]


def test_a_guarantee_names_the_borrowers_and_the_victim():
    objects = *gpu_nodes(1), quota("a", 0, 2), quota("b", 2, 2), *placed(team("a", 2))
    answer = asked(team("b", 1)[0], *objects)
    assert f"Its quota b/b uses 0 of its guaranteed 2 {GPU} (borrowed: 2 by a/a)." in answer.causes
    assert len(answer.preemptions[0].pods) == 1


CLUSTERS = {
    "more pods wait than the max allows": ([*gpu_nodes(1, 1), quota("a", max=2)], team("a", 4)),
    "the max is reached": ([*gpu_nodes(1, 8), quota("a", max=1)], team("a", 3)),
    "the quota does not exist": (
        [*gpu_nodes(1), quota("a", max=1)],
        team("a", 1, labels={f"{Q}name": "gone"}),
    ),
}


@pytest.mark.parametrize(("objects", "pods"), CLUSTERS.values(), ids=CLUSTERS)
def test_the_dry_run_gives_the_condition_of_the_live_engine(objects, pods):
    with with_quotas(*objects, *pods) as cluster:
        stored = [cluster.get(each) for each in pods]
        pending = [each for each in stored if not each["spec"].get("nodeName")]
        live = [condition(cluster, each) for each in pending]
    answers = [asked(each, *objects, *stored) for each in pending]
    assert [(each.condition, each.message) for each in answers] == live
    assert {reason for reason, _ in live} != {"Unschedulable"}
