"""`berth run`, as a process, against the real API server."""

import json
from collections import Counter

from scheduler.model.formats import STRATEGIC_MERGE_PATCH
from scheduler.sandbox.manifests import node, pod, priority_class
from tests.support.kubectl import PODS, condition, events, minor_version, node_of
from tests.support.specs import budget
from tests.support.waiting import wait_until


def test_only_pods_that_name_berth_are_touched(cluster):
    cluster.api.create(node("a"))
    cluster.berth()
    others = [
        cluster.api.create(pod(f"{name}-{cpu}", scheduler_name=name, cpu=cpu))
        for name in ("default-scheduler", "berth-2")
        for cpu in (1, 99)
    ]
    cluster.api.create(pod("ours", cpu=1))
    (event,) = wait_until(lambda: events(cluster, "ours"), "the Event")
    assert (event["type"], event["reason"], event["action"]) == ("Normal", "Scheduled", "Binding")
    assert event["note"] == "Successfully assigned default/ours to a"
    assert (event["reportingController"], node_of(cluster, "ours")) == ("berth", "a")
    for other in others:
        name = other["metadata"]["name"]
        assert (cluster.api.get(f"{PODS}/{name}"), events(cluster, name)) == (other, [])


def test_a_burst_fills_every_node_and_overcommits_none(cluster):
    cluster.api.create_all(node(f"n{number}", cpu=10) for number in range(10))
    cluster.api.create(pod("foreign", scheduler_name="other", cpu=4, nodeName="n0"))
    cluster.berth()
    cluster.api.create_all(pod(f"p{number}", cpu="500m") for number in range(300))

    def decided():
        ours = [each for each in cluster.api.list(PODS) if each["metadata"]["name"] != "foreign"]
        return all(each["status"].get("conditions") for each in ours) and ours

    placed = Counter(each["spec"].get("nodeName") for each in wait_until(decided, "every decision"))
    assert placed == {"n0": 12, **{f"n{number}": 20 for number in range(1, 10)}, None: 108}


def test_a_pending_pod_says_why_and_binds_without_backoff_when_room_appears(cluster):
    cluster.api.create_all([node("a"), pod("hog", cpu=4, nodeName="a"), pod("p", cpu=1)])
    # Were the pod to sit out its backoff, it would take a minute.
    cluster.berth({"podInitialBackoffSeconds": 60, "podMaxBackoffSeconds": 60})
    why = wait_until(lambda: condition(cluster, "p"), "the condition")
    assert (why["status"], why["reason"]) == ("False", "Unschedulable")
    assert why["message"].startswith("0/1 nodes are available: 1 Insufficient cpu. no new claims")
    (event,) = wait_until(lambda: events(cluster, "p"), "the Event")
    assert (event["type"], event["reason"], event["note"]) == (
        "Warning",
        "FailedScheduling",
        why["message"],
    )

    cluster.api.delete(f"{PODS}/hog")
    wait_until(lambda: node_of(cluster, "p"), "the bind")
    assert condition(cluster, "p")["status"] == "True"


def test_huge_pods_neither_wrap_a_total_nor_leave_a_trace(cluster):
    giants = [
        pod(f"giant-{n}", memory=size, nodeName="a")
        for n, size in enumerate(["7Ei", "7Ei", "1e30"])
    ]
    cluster.api.create_all(
        [node("a", memory="1Gi"), *giants, pod("p", memory="1Gi"), pod("q", memory="1e30")]
    )
    cluster.berth()
    for name in "pq":
        assert (
            "Insufficient memory"
            in wait_until(lambda n=name: condition(cluster, n), "why")["message"]
        )
    for giant in giants:
        cluster.api.delete(cluster.api.path(giant))
    wait_until(lambda: node_of(cluster, "p"), "the exact fit")
    cluster.api.create(pod("one-byte", memory=1))
    assert wait_until(lambda: condition(cluster, "one-byte"), "the verdict")["status"] == "False"


def test_finished_and_resized_pods_give_their_room_back(cluster):
    placed = pod("job", cpu=2, nodeName="a"), pod("service", cpu=2, nodeName="a")
    cluster.api.create_all(
        [node("a"), *placed, pod("p", cpu=2), pod("q", cpu=1, schedulingGates=[{"name": "g"}])]
    )
    cluster.berth()
    wait_until(lambda: condition(cluster, "p"), "the first attempt")
    cluster.api.patch(f"{PODS}/job/status", {"status": {"phase": "Succeeded"}})
    wait_until(lambda: node_of(cluster, "p"), "the job's room to be used")

    cluster.api.patch(f"{PODS}/q", {"spec": {"schedulingGates": None}})
    wait_until(lambda: condition(cluster, "q")["reason"] == "Unschedulable", "the gate to open")
    smaller = {"spec": {"containers": [{"name": "main", "resources": {"requests": {"cpu": "1"}}}]}}
    if minor_version(cluster) >= 33:
        cluster.api.patch(f"{PODS}/service/resize", smaller, STRATEGIC_MERGE_PATCH)
    else:  # where pods cannot be resized, only a deletion frees their room
        cluster.api.delete(f"{PODS}/service")
    wait_until(lambda: node_of(cluster, "q"), "the freed cpu to be used")


def test_scheduling_goes_on_after_the_api_server_restarts(cluster):
    cluster.api.create_all([node("a"), pod("hog", cpu=4, nodeName="a"), pod("p", cpu=1)])
    berth = cluster.berth()
    wait_until(lambda: condition(cluster, "p"), "the first attempt")
    cluster.restart_api_server()
    cluster.api.delete(f"{PODS}/hog")
    wait_until(lambda: node_of(cluster, "p"), "the bind", timeout=60)
    assert "Traceback" not in berth.output()


def test_a_victim_is_marked_and_deleted_and_its_room_is_kept(cluster):
    cluster.api.create(priority_class("urgent", 100))
    cluster.api.create_all([node("a"), pod("victim", cpu=3, nodeName="a")])
    cluster.berth()
    preemptor = cluster.api.create(pod("urgent", cpu=4, priorityClassName="urgent"))
    (event,) = wait_until(lambda: events(cluster, "victim"), "the eviction")
    assert (event["reason"], event["related"]["name"]) == ("Preempted", "urgent")
    assert event["note"] == f"Preempted by pod {preemptor['metadata']['uid']} on node a"
    assert condition(cluster, "victim", "DisruptionTarget")["reason"] == "PreemptionByScheduler"
    wait_until(
        lambda: cluster.api.get(f"{PODS}/urgent")["status"].get("nominatedNodeName") == "a",
        "the nomination",
    )

    cluster.api.create(pod("small", cpu=1))
    assert wait_until(lambda: condition(cluster, "small"), "the verdict")["status"] == "False"
    with cluster.kubelet():
        assert wait_until(lambda: node_of(cluster, "urgent"), "the victim to go") == "a"


def test_binding_budgets_hold_although_two_preemptors_saw_the_same_allowance(cluster):
    cluster.api.create(priority_class("urgent", 100))
    cluster.api.create_all([node("a"), node("b"), budget("db", 0)])
    for name in "ab":
        cluster.api.create(pod(f"db-{name}", cpu=4, nodeName=name, labels={"app": "db"}))
        running = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
        cluster.api.patch(f"{PODS}/db-{name}/status", {"status": running})
    one_may_go = {"status": {"observedGeneration": 1, "disruptionsAllowed": 1}}
    cluster.api.patch(cluster.api.path(budget("db", 0)) + "/status", one_may_go)
    cluster.api.create_all(pod(name, cpu=4, priorityClassName="urgent") for name in "pq")
    args = {"name": "DefaultPreemption", "args": {"neverBreakBudgets": True}}
    cluster.berth({"profiles": [{"pluginConfig": [args]}]})

    def refused():
        return any(
            "disruption budget" in (condition(cluster, n) or {}).get("message", "") for n in "pq"
        )

    def leaving():
        return sum("deletionTimestamp" in each["metadata"] for each in cluster.api.list(PODS))

    wait_until(refused, "one eviction to be refused", timeout=60)
    assert wait_until(leaving, "the other eviction") == 1


def test_explanations_arrive_after_a_binding_and_with_a_failure(cluster):
    explain = {"scheduler.berth/explain": "full"}
    cluster.api.create_all(
        [node("a"), node("b", cpu=8), *(pod(f"p{n}", cpu=n, annotations=explain) for n in (1, 9))]
    )
    cluster.berth()

    def result(name, suffix):
        def written():
            annotations = cluster.api.get(f"{PODS}/{name}")["metadata"]["annotations"]
            return annotations.get(f"kube-scheduler-simulator.sigs.k8s.io/{suffix}")

        return wait_until(written, "the record")

    assert result("p1", "selected-node") == node_of(cluster, "p1") == "b"
    assert json.loads(result("p9", "filter-result"))["a"]["NodeResourcesFit"] == "Insufficient cpu"
