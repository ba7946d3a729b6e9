import asyncio
import math
import time
from dataclasses import replace

import pytest

from scheduler.kube import Elector, connect
from scheduler.kube.leader import candidacy
from scheduler.kube.leader.candidacy import LeaseLostError
from scheduler.model.errors import ApiError, BerthError
from scheduler.model.lease import LeaseTerms
from tests.support.proxy import Answer, Hold, LoseReply
from tests.support.waiting import eventually

LEASE = "/apis/coordination.k8s.io/v1/namespaces/default/leases/berth"
READS = "GET .*/leases/berth"
EAGER = LeaseTerms("default", "berth", duration=3600, renew_deadline=3000, retry_period=0.05)
WATCH_ONLY = replace(EAGER, retry_period=1000)


@pytest.fixture
def candidate(client, background):
    async def start(terms=EAGER, *further, client=client):
        deadlines = []
        elector = Elector(client, [terms, *further], deadlines.append)
        elector.deadlines = deadlines
        for informer in elector.informers:
            background(informer.run())
            await eventually(informer.synced.is_set, "the watch of the Lease")
        return elector

    return start


@pytest.fixture
def spec(cluster):
    return lambda: cluster.api.get(LEASE)["spec"]


def rival(seconds):
    return {
        "apiVersion": "coordination.k8s.io/v1",
        "kind": "Lease",
        "metadata": {"namespace": "default", "name": "berth", "labels": {"kept": "yes"}},
        "spec": {
            "holderIdentity": "rival",
            "leaseDurationSeconds": seconds,
            "renewTime": "2001-01-01T00:00:00.000000Z",
        },
    }


async def soon(awaitable):
    return await asyncio.wait_for(awaitable, 30)


async def test_candidates_that_start_together_lead_one_after_the_other(candidate, spec):
    electors = [await candidate(WATCH_ONLY) for _ in range(4)]
    running = {asyncio.create_task(each.win()): each for each in electors}
    for turn in range(4):
        (won,), _ = await asyncio.wait(running, timeout=30, return_when=asyncio.FIRST_COMPLETED)
        won.result()
        assert sum(bool(each.deadlines) for each in electors) == turn + 1
        assert spec()["leaseTransitions"] == turn
        await running.pop(won).resign()


@pytest.mark.parametrize("deleted", [False, True], ids=["left", "deleted"])
async def test_a_rivals_time_runs_from_when_it_was_seen_not_by_its_clock(
    cluster, candidate, proxy, deleted
):
    cluster.api.create(rival(seconds=2))
    elector, started = await candidate(), time.monotonic()
    winning = asyncio.create_task(elector.win())
    await eventually(lambda: len(proxy.seen(READS)) > 1, "a look at the rival")
    if deleted:
        cluster.api.delete(LEASE)
    await soon(winning)
    assert time.monotonic() - started >= 2
    assert deleted or cluster.api.get(LEASE)["metadata"]["labels"] == {"kept": "yes"}


async def test_a_standby_whose_watch_is_silent_still_sees_a_release(cluster, candidate, proxy):
    cluster.api.create(rival(seconds=3600))
    elector = await candidate()
    proxy.silence()
    proxy.inject(Answer(403), READS)  # nor does a failed read end it
    winning = asyncio.create_task(elector.win())
    await eventually(lambda: len(proxy.seen(READS)) > 2, "a look at the rival")
    cluster.api.patch(LEASE, {"spec": {"holderIdentity": ""}})
    await soon(winning)


async def test_the_deadline_counts_from_before_the_claim_was_sent(candidate, proxy):
    elector, held = await candidate(), proxy.inject(Hold(), "PUT ")
    winning = asyncio.create_task(elector.win())
    await eventually(lambda: proxy.seen("PUT "), "the claim")
    sent = time.monotonic()
    held.release()
    await soon(winning)
    assert elector.deadlines[0] < sent + EAGER.renew_deadline


async def test_a_leader_outlasts_lost_replies_errors_edits_and_a_deletion(
    cluster, candidate, proxy, background, spec
):
    proxy.inject(LoseReply(), "PUT ")
    elector = await candidate()
    await soon(elector.win())
    background(elector.keep())
    first = spec()

    async def renews():
        count = len(elector.deadlines)
        await eventually(lambda: len(elector.deadlines) > count + 2, "renewals")

    for fault in LoseReply(), Answer(500), Answer(403):
        proxy.inject(fault, "PUT ")
        await renews()
    cluster.api.patch(LEASE, {"metadata": {"labels": {"edited": "yes"}}})
    await renews()
    assert spec() | {"renewTime": None} == first | {"renewTime": None}
    cluster.api.delete(LEASE)
    await renews()
    assert spec()["holderIdentity"] == first["holderIdentity"]


async def test_a_leader_that_finds_another_holder_stops_and_leaves_it_be(cluster, candidate, spec):
    elector = await candidate()
    await elector.win()
    cluster.api.patch(LEASE, {"spec": {"holderIdentity": "rival"}})
    with pytest.raises(LeaseLostError, match=r"default/berth.*rival holds it now"):
        await soon(elector.keep())
    await elector.resign()
    assert spec()["holderIdentity"] == "rival"


@pytest.mark.parametrize(
    "fault",
    [Hold(), Answer(500), Answer(429, retry_after=60)],
    ids=["no answer", "errors", "a long Retry-After"],
)
async def test_a_leader_that_cannot_renew_stops_at_its_deadline(candidate, proxy, fault):
    elector = await candidate(replace(EAGER, renew_deadline=2))
    await soon(elector.win())
    proxy.inject(fault, "PUT ", math.inf)
    with pytest.raises(LeaseLostError, match=r"not renewed within renewDeadline \(2 s\)"):
        await soon(elector.keep())
    assert time.monotonic() >= elector.deadlines[-1] - 0.01


async def test_the_lease_is_not_held_up_by_the_throttle(proxy, candidate, enter):
    client = await enter(connect(proxy.kubeconfig, qps=0.001, burst=1))
    await client.request("GET", "/version")
    own = await enter(client.on_own_connections())
    await soon((await candidate(client=own)).win())


async def test_rights_to_one_name_are_enough_and_a_missing_one_is_named(
    cluster, proxy, candidate, enter, tmp_path, warnings
):
    leases = {"apiGroups": ["coordination.k8s.io"], "resources": ["leases"]}
    ours = {**leases, "resourceNames": ["berth"], "verbs": ["get", "list", "watch", "update"]}
    header = {
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "metadata": {"namespace": "default", "name": "berth"},
    }
    subject = {"kind": "ServiceAccount", "namespace": "default", "name": "berth"}
    binding = {"roleRef": {"kind": "Role", "name": "berth"}, "subjects": [subject]}
    cluster.api.create(header | {"kind": "Role", "rules": [ours]})
    cluster.api.create(header | {"kind": "RoleBinding", **binding})
    token = cluster.service_account_token("default", "berth")
    client = await enter(connect(proxy.write_kubeconfig(tmp_path / "config", token=token)))

    async def may_read():
        try:
            await client.request("GET", LEASE)
        except ApiError as error:
            return error.status == 404

    await eventually(may_read, "the role to count")
    elector = await candidate(client=client)
    with pytest.raises(ApiError, match=r'Lease default/berth: .*cannot create resource "leases"'):
        await soon(elector.win())
    cluster.api.create(rival(seconds=1))
    await soon(elector.win())
    await soon(elector.informers[0].watch_anew())
    await elector.resign()
    assert not warnings()


def name(scheduler_name, election="", terms=EAGER):
    lease = {"namespace": "kube-public", "name": f"berth.{scheduler_name}"}
    return replace(terms, **lease, scheduler_name=scheduler_name, election=election)


def release(lease, *names, terms=EAGER):
    """The Leases of a replica in an election."""
    return [replace(terms, name=lease), *(name(each, f"default/{lease}", terms) for each in names)]


def holders(cluster):
    leases = cluster.api.list("/apis/coordination.k8s.io/v1/leases")
    ours = (each for each in leases if each["metadata"]["namespace"] != "kube-system")
    return {each["metadata"]["name"]: each["spec"].get("holderIdentity", "") for each in ours}


async def test_berths_whose_names_overlap_lead_one_after_the_other(cluster, candidate, monkeypatch):
    monkeypatch.setattr(candidacy, "HEAD_START", 0)
    wanted = {"x": "ab", "y": "bc", "z": "ac"}
    electors = [await candidate(*release(lease, *names)) for lease, names in wanted.items()]
    running = {asyncio.create_task(each.win()): each for each in electors}
    for turn in range(3):
        (won,), _ = await asyncio.wait(running, timeout=30, return_when=asyncio.FIRST_COMPLETED)
        won.result()
        await eventually(
            lambda: len([each for each in holders(cluster).values() if each]) == 3,
            "the others to give back the parts that they got",
        )
        assert sum(bool(each.deadlines) for each in electors) == turn + 1
        await running.pop(won).resign()


async def test_a_free_name_is_left_to_the_standby_of_its_last_holder(
    candidate, monkeypatch, warnings
):
    monkeypatch.setattr(candidacy, "HEAD_START", 1000)
    leader = await candidate(*release("first", "berth"))
    await soon(leader.win())
    stranger = await candidate(*release("second", "berth"))
    waiting = asyncio.create_task(stranger.win())
    [warning] = await eventually(warnings, "the stranger to say who holds the name")
    assert ", the leader of default/first, holds the scheduler name 'berth'" in warning
    await leader.resign()
    await soon((await candidate(*release("first", "berth"))).win())
    assert not stranger.deadlines
    waiting.cancel()


async def test_a_leader_stops_when_any_one_of_its_leases_is_taken(cluster, candidate):
    elector = await candidate(*release("berth", "a", "b"))
    await soon(elector.win())
    taken = "/apis/coordination.k8s.io/v1/namespaces/kube-public/leases/berth.b"
    cluster.api.patch(taken, {"spec": {"holderIdentity": "rival"}})
    with pytest.raises(LeaseLostError, match=r"kube-public/berth\.b.*rival holds it now"):
        await soon(elector.keep())


async def test_a_leader_may_write_no_longer_than_its_oldest_renewal_allows(candidate, proxy):
    elector = await candidate(*release("berth", "a", terms=replace(EAGER, renew_deadline=2)))
    await soon(elector.win())
    won = time.monotonic()
    proxy.inject(Answer(500), r"PUT .*/berth\.a", math.inf)
    with pytest.raises(LeaseLostError, match=r"kube-public/berth\.a.*not renewed"):
        await soon(elector.keep())
    assert max(elector.deadlines) < won + 2


async def test_with_no_election_a_live_holder_is_refused_and_a_dead_one_outlived(
    candidate, background
):
    brief = name("berth", terms=replace(EAGER, duration=2, renew_deadline=1))
    first = await candidate(replace(brief, duration=3600))
    await soon(first.win())
    background(first.keep())
    with pytest.raises(BerthError, match=r"holds the scheduler name 'berth'.*Stop that Berth"):
        await soon((await candidate(brief)).win())

    other = replace(brief, name="berth.other")
    await soon((await candidate(other)).win())  # and never renews
    await soon((await candidate(other)).win())


async def test_with_no_election_the_holder_outlasts_an_outage_unless_its_name_was_taken(
    cluster, candidate, proxy
):
    elector = await candidate(name("berth", terms=replace(EAGER, renew_deadline=0.5)))
    await soon(elector.win())
    keeping = asyncio.create_task(elector.keep())

    async def outage():
        proxy.inject(Answer(503), "/leases/", math.inf)
        await eventually(lambda: time.monotonic() > elector.deadlines[-1] + 0.5, "the deadline")

    await outage()
    proxy.heal()
    await eventually(lambda: time.monotonic() < elector.deadlines[-1], "a renewal")
    await outage()
    lease = "/apis/coordination.k8s.io/v1/namespaces/kube-public/leases/berth.berth"
    cluster.api.patch(lease, {"spec": {"holderIdentity": "rival"}})
    renewals = len(elector.deadlines)
    proxy.heal()
    with pytest.raises(LeaseLostError, match="rival holds it now"):
        await soon(keeping)
    assert len(elector.deadlines) == renewals
