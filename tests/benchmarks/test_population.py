from benchmarks.scale.objects import LAST_REPORT
from benchmarks.scale.population import Population
from scheduler.model.formats import format_time


def test_the_api_server_takes_the_copies_for_its_own(cluster):
    population = Population(cluster, nodes=3, pods=32)
    population.write([population.pod(31, later=5), population.node(2, later=7)])
    population.wait_until_served()

    pods = {pod["metadata"]["name"]: pod for pod in cluster.api.list("/api/v1/pods")}
    assert len({pod["metadata"]["uid"] for pod in pods.values()}) == 32
    last = pods["replica-0000031"]
    assert (last["metadata"]["namespace"], last["spec"]["nodeName"]) == ("team-001", "node-000001")
    assert last["metadata"]["managedFields"]
    since = {each["type"]: each["lastTransitionTime"] for each in last["status"]["conditions"]}
    assert since["Ready"] == format_time(LAST_REPORT + 5)
    conditions = cluster.api.get("/api/v1/nodes/node-000002")["status"]["conditions"]
    assert {each["lastHeartbeatTime"] for each in conditions} == {format_time(LAST_REPORT + 7)}
