"""Each limit on a pod's size: at it, past it, and in the manual."""

import re
from pathlib import Path

import pytest

from scheduler.model import limits
from scheduler.sdk.testing import Cluster, node, pod
from tests.plugins.volumes import storage
from tests.support.harness import decode
from tests.support.specs import HOST, PREFERRED, REQUIRED, apart, host_port, spread, term


def names(count):
    return [f"k{number}" for number in range(count)]


def one_of(values, key="k", operator="In"):
    return {"key": key, "operator": operator, "values": values}


def selecting(size):
    return {"labelSelector": {"matchExpressions": [one_of(names(size - 1))]}}


def on_nodes(*expressions):
    terms = {"nodeSelectorTerms": [{"matchExpressions": expressions}]}
    return {"affinity": {"nodeAffinity": {REQUIRED: terms}}}


def listening(count):
    ports = [{"containerPort": port, "hostPort": port} for port in range(1, count + 1)]
    return {"containers": [host_port(1)["containers"][0] | {"ports": ports}]}


SPECS = {
    limits.POD_TERMS: lambda n: apart(*(term(HOST, each) for each in names(n))),
    limits.TOPOLOGY_KEYS: lambda n: apart(*(term(each, "web") for each in names(n))),
    limits.POD_SELECTORS: lambda n: apart(term(HOST, "") | selecting(n)),
    limits.NODE_TERMS: lambda n: on_nodes(*[one_of(["v"])] * (n - 1)),
    limits.NODE_PREFERENCES: lambda n: {"affinity": {"nodeAffinity": {PREFERRED: [{}] * n}}},
    limits.NODE_KEYS: lambda n: on_nodes(*(one_of(["v"], each) for each in names(n))),
    limits.NODE_COMPARISONS: lambda n: on_nodes(*[one_of(["1"], operator="Gt")] * n),
    limits.NODE_VALUES: lambda n: on_nodes(one_of(names(n))),
    limits.NODE_SELECTOR: lambda n: {"nodeSelector": dict.fromkeys(names(n), "v")},
    limits.SPREADS: lambda n: {key: one * n for key, one in spread(HOST, "web").items()},
    limits.SPREAD_SELECTORS: lambda n: spread(HOST, "", **selecting(n)),
    limits.TOLERATIONS: lambda n: {"tolerations": [{"key": each} for each in names(n)]},
    limits.VOLUMES: lambda n: {"volumes": [{"name": "v", "rbd": {"monitors": names(n)}}]},
    limits.HOST_PORTS: listening,
    limits.CONTAINERS: lambda n: {"containers": [{"name": each} for each in names(n)]},
    limits.RESOURCES: lambda n: {"resources": {f"a.io/{each}": 1 for each in names(n)}},
    limits.LABELS: lambda n: {"labels": dict.fromkeys(names(n), "v")},
}
ALL = [each for each in vars(limits).values() if isinstance(each, limits.Limit)]
ALWAYS_COUNTED = limits.CONTAINERS, limits.RESOURCES, limits.LABELS


@pytest.mark.parametrize("limit", ALL, ids=lambda limit: limit.counted)
def test_a_limit(limit):
    assert decode(pod("p", **SPECS[limit](limit.most))).problem == ""
    too_large = SPECS[limit](limit.most + 1)
    assert decode(pod("p", **too_large)).problem == (
        f"{limit.field} has {limit.most + 1} {limit.counted}, and Berth's limit is {limit.most}: "
        "use fewer, or another scheduler"
    )
    running, plain = (decode(pod("p", nodeName="a", **spec)) for spec in (too_large, {}))
    if limit in ALWAYS_COUNTED:
        assert running.problem == ""
    elif limit is limits.HOST_PORTS:
        assert running.host_ports == decode(pod("p", **listening(limit.most))).host_ports
    else:
        assert running == plain.replace(problem=running.problem) != plain


def test_the_manual_has_every_limit():
    page = (Path(__file__).parents[2] / "docs/limits.md").read_text()
    rows = [
        (field, counted, most)
        for field, text in re.findall(r"^- `(\S+)`.*?: (.*)\.$", page.replace("\n  ", " "), re.M)
        for most, counted in (each.split(" ", 1) for each in text.split("; "))
    ]
    assert rows == [(each.field, each.counted, str(each.most)) for each in ALL]


def test_a_pending_pod_is_told_and_a_running_one_is_logged_once_and_keeps_its_room(caplog):
    spec = SPECS[limits.TOPOLOGY_KEYS](51)
    running = pod("running", cpu=3, nodeName="a", **spec)
    with Cluster(node("a"), running, pod("pending", **spec)) as cluster:
        cluster.patch(running, {"metadata": {"labels": {"new": "label"}}})
        assert "51 different topology keys" in cluster.why_pending("pending")
        assert cluster.view.free("a", "cpu") == 1000
    assert caplog.text.count("limit is 50: some or all are ignored") == 1


def mounting(count):
    claims = [{"name": each, "persistentVolumeClaim": {"claimName": each}} for each in names(count)]
    return {"volumes": claims}


def with_many_preferences(spec):
    preferred = [{"weight": 1, "podAffinityTerm": term(HOST, each)} for each in names(101)]
    return {
        "affinity": {
            "podAntiAffinity": spec["affinity"]["podAntiAffinity"] | {PREFERRED: preferred}
        }
    }


@pytest.mark.parametrize(
    ("running", "pending", "reason"),
    [
        (listening(1025), host_port(1), "free ports"),
        (mounting(257), mounting(1), "ReadWriteOncePod"),
        (
            with_many_preferences(apart(term(HOST, "web"))),
            {"labels": {"app": "web"}},
            "anti-affinity",
        ),
    ],
    ids=["host ports", "claims", "required anti-affinity"],
)
def test_a_running_pod_past_a_limit_still_keeps_others_from_its(running, pending, reason):
    claim = storage.bound("k0", modes=["ReadWriteOncePod"])
    with Cluster(node("a"), *claim, pod("running", nodeName="a", **running)) as cluster:
        cluster.add(pod("pending", **pending))
        assert reason in cluster.why_pending("pending")
