import pytest

from scheduler.config import ConfigError, parse
from scheduler.model.lease import LeaseTerms
from scheduler.model.names import is_subdomain

KUBE_SCHEDULERS = {"resourceName": "kube-scheduler", "resourceNamespace": "kube-system"}


def lease(document, own=None, in_cluster=True, own_namespace="home"):
    election = parse(document, own=own or {}).election
    return election.lease(in_cluster=in_cluster, own_namespace=own_namespace)


@pytest.mark.parametrize(
    ("section", "in_cluster", "is_on"),
    [
        pytest.param(None, True, True, id="a pod elects unasked"),
        pytest.param(None, False, False, id="a laptop does not"),
        pytest.param({}, False, True, id="an empty section turns it on"),
        pytest.param({"leaderElect": False}, True, False, id="a pod can turn it off"),
    ],
)
def test_when_there_is_an_election(section, in_cluster, is_on):
    assert bool(lease({"leaderElection": section}, in_cluster=in_cluster)) == is_on


def test_the_lease_is_the_first_profiles_in_our_namespace_with_the_usual_times():
    profiles = [{"schedulerName": "first"}, {"schedulerName": "second"}]
    assert lease({"profiles": profiles}) == LeaseTerms("home", "first", 15, 10, 2)


def test_every_field_counts():
    section = {"leaseDuration": "1m", "renewDeadline": "30s", "retryPeriod": "500ms"}
    section |= {"resourceName": "a.b", "resourceNamespace": "c"}
    assert lease({"leaderElection": section}) == LeaseTerms("c", "a.b", 60, 30, 0.5)


def test_kube_schedulers_lease_needs_the_opt_in_however_it_comes_about():
    with pytest.raises(ConfigError, match=r"resourceName: .*`replaceDefaultScheduler: true`"):
        parse({"leaderElection": KUBE_SCHEDULERS})
    with pytest.raises(ConfigError, match="replaceDefaultScheduler"):
        lease({"profiles": [{"schedulerName": "kube-scheduler"}]}, own_namespace="kube-system")
    assert lease({"leaderElection": KUBE_SCHEDULERS}, {"replaceDefaultScheduler": True})
    assert not lease({"leaderElection": {**KUBE_SCHEDULERS, "leaderElect": False}})


@pytest.mark.parametrize(
    ("document", "field"),
    [
        ({"leaderElection": {"resourceName": "a/../b"}}, "resourceName"),
        ({"leaderElection": {"resourceName": "a" * 254}}, "resourceName"),
        ({"leaderElection": {"resourceNamespace": "a.b"}}, "resourceNamespace"),
        ({"profiles": [{"schedulerName": "My Scheduler"}]}, "resourceName"),
    ],
    ids=["a path", "too long", "a dot in a namespace", "a profile's name that is no Lease's"],
)
def test_a_bad_name_is_refused_with_the_field_to_set(document, field):
    with pytest.raises(ConfigError, match=rf"^leaderElection\.{field}: .* set this field to"):
        lease(document)


def test_each_profile_has_a_lease_of_its_name_whatever_the_election():
    profiles = [{"schedulerName": name} for name in ("web", "My Scheduler", "my scheduler")]
    section = {"leaderElect": False, "leaseDuration": "1m", "resourceNamespace": "elsewhere"}
    election = parse({"profiles": profiles, "leaderElection": section}).election
    upper, lower, web = election.name_leases(None)
    assert web == LeaseTerms("kube-public", "berth.web", 60, 10, 2, "web")
    assert upper.name != lower.name
    assert is_subdomain(upper.name)


def test_an_election_that_is_off_may_have_times_that_would_not_be_safe():
    election = parse({"leaderElection": {"leaderElect": False, "leaseDuration": "1s"}}).election
    assert election.name_leases(None) == [
        LeaseTerms("kube-public", "berth.berth", 15, 10, 2, "berth")
    ]
