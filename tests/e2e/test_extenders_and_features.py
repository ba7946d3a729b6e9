"""Reservations and gangs under an extender that filters and binds."""

from pathlib import Path

import yaml

from scheduler.plugins.reservation.model.objects import RESERVATIONS
from scheduler.sandbox.manifests import node, pod
from tests.plugins.reservation.bookings import link, owner, reservation
from tests.support.extender import ExtenderServer, binder, keeping, offered
from tests.support.kubectl import PODS, condition, node_of
from tests.support.waiting import eventually

CRD = Path(__file__).parents[2] / "charts/berth/definitions/reservations.yaml"


async def test_a_reservation_obeys_the_filter_and_its_owner_is_linked_by_the_extenders_bind(
    cluster, start_daemon
):
    def by_label(request):
        only = request["Pod"]["metadata"].get("labels", {}).get("only")
        return keeping(request, [only] if only else offered(request))

    cluster.api.create(yaml.safe_load(CRD.read_text()))
    # Enough nodes that the extender is shown a sample, which must not pass over the Reservation.
    cluster.api.create_all(node(f"n{number}", labels={"n": str(number)}) for number in range(400))
    among = {"matchExpressions": [{"key": "n", "operator": "Lt", "values": ["9"]}]}
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [among]}}
    template = {"affinity": {"nodeAffinity": required}}
    held = reservation(cpu=4, labels={"only": "n7"}, template=template, allocateOnce=False)
    with ExtenderServer(filter=by_label, bind=binder(cluster)) as server:
        cache = (await start_daemon(extenders=[server.config(nodeCacheCapable=True)])).cache
        path = cluster.api.path(cluster.api.create(held))
        await eventually(lambda: cluster.api.get(path).get("status", {}).get("nodeName"), "a node")
        await eventually(lambda: cache.get(RESERVATIONS, "r").held_node, "Berth to see that")
        owners = [f"owner-{number}" for number in range(4)]
        cluster.api.create_all(owner(name, cpu=1) for name in owners)
        await eventually(lambda: all(node_of(cluster, name) for name in owners), "the owners")
    assert {(each["spec"]["nodeName"], link(each)) for each in cluster.api.list(PODS)} == {
        ("n7", "r")
    }
    assert sorted(each["PodName"] for each in server.seen("bind")) == owners


async def test_a_gang_is_placed_only_where_the_extender_allows(cluster, start_daemon):
    def gang(name, size):
        prefix = "gang.scheduling.koordinator.sh"
        annotations = {f"{prefix}/name": name, f"{prefix}/min-available": str(size)}
        return [pod(f"{name}-{n}", cpu=3, annotations=annotations) for n in range(size)]

    def two_of_three(request):
        return keeping(request, "bc", FailedNodes={"a": "no licence"})

    cluster.api.create_all([*map(node, "abc"), *gang("large", 3)])
    with ExtenderServer(filter=two_of_three, bind=binder(cluster)) as server:
        await start_daemon(extenders=[server.config()])
        why = await eventually(lambda: condition(cluster, "large-0"), "the gang's reason")
        assert "room for 2 of 3" in why["message"]
        assert "1 no licence" in why["message"]
        cluster.api.create_all(gang("small", 2))
        await eventually(lambda: node_of(cluster, "small-0") and node_of(cluster, "small-1"), "it")
    assert sorted(each["Node"] for each in server.seen("bind")) == ["b", "c"]
