"""Chooses the members that a gang starts with: its roles' minimums, or else one of each kind."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from operator import attrgetter
from typing import Final

from scheduler.plugins.coscheduling.dialects.operator_keys import REPLICATED_JOB
from scheduler.plugins.coscheduling.gang import Gang
from scheduler.plugins.coscheduling.planning.shapes import HOSTNAME
from scheduler.plugins.coscheduling.quorum import Part
from scheduler.sdk import Pod, is_extended

_ROLE_LABELS: Final = (
    "training.kubeflow.org/replica-type",
    "training.kubeflow.org/job-role",
    REPLICATED_JOB,
    "ray.io/node-type",
    "spark-role",
)
_LEADING_ROLES: Final = ("master", "launcher", "chief", "head", "driver", "leader")
_ALIKE_WITHIN: Final = 1.25
"""Members whose CPU, memory and storage differ by no more than this factor are of one kind."""
_template = attrgetter("images", "requests", "resource_claims", "node_selector", "affinity")


class Seats:
    """The members that a plan still needs, one seat each. Some seats are `kept` for a role.

    If more seats are kept than are needed, only the seats of the `leaders` roles must be filled.
    """

    def __init__(self, need: int, kept: Mapping[str, int], leaders: Collection[str] = ()) -> None:
        self.left = need
        self._leaders = leaders
        self._kept = Counter(kept)
        self._open = max(need - self._kept.total(), 0)

    def copy(self) -> "Seats":
        return Seats(self.left, +self._kept, self._leaders)

    @property
    def minimums(self) -> Mapping[str, int]:
        """The seats that only members of one role can fill, and that must be filled."""
        kept = +self._kept
        return kept if kept.total() <= self.left else dict.fromkeys(self._absent_leaders(), 1)

    @property
    def is_short_of_seats(self) -> bool:
        """Whether there are too few seats for one member of each kind."""
        return (+self._kept).total() > self.left

    def admits(self, role: str) -> bool:
        if self._leaders and len(absent := self._absent_leaders()) >= self.left:
            return role in absent
        return self.left > 0 and (self._open > 0 or self._kept[role] > 0)

    def _absent_leaders(self) -> list[str]:
        return [role for role in self._leaders if self._kept[role] > 0]

    def take(self, role: str) -> None:
        self.left -= 1
        self._kept[role] = kept = self._kept.get(role, 0) - 1
        self._open -= kept < 0

    def give_back(self, role: str) -> None:
        self.left += 1
        self._open += self._kept[role] < 0
        self._kept[role] += 1

    def can_be_filled(self, supply: Mapping[str, int]) -> bool:
        """Whether all seats can be filled, if `supply` has the number of members of each role."""
        if not all(map(supply.get, self._absent_leaders())):
            return False
        kept = sum(min(count, max(self._kept[role], 0)) for role, count in supply.items())
        return kept + min(self._open, sum(supply.values()) - kept) >= self.left


def assign_roles(part: Part, pods: Sequence[Pod]) -> tuple[Seats, Mapping[str, Sequence[Pod]]]:
    """Returns the gang's seats, and these pending members by role or by kind."""
    gang, by_role = part.gang, defaultdict[str, list[Pod]](list)
    if part.spec.roles:
        for pod in pods:
            by_role[gang.role_of(pod.uid)].append(pod)
        return Seats(part.need, gang.missing_roles), by_role
    if len(pods) <= part.need:
        return Seats(part.need, {}), {"": pods}
    placed = [gang.members[uid].pod for uid in gang.placed]
    kind_of = _kinds(gang, [*pods, *placed])
    for pod in pods:
        by_role[kind_of[pod.uid]].append(pod)
    absent = by_role.keys() - {kind_of[pod.uid] for pod in placed}
    leaders = _leaders(gang, by_role) if len(absent) > part.need else ()
    needed = [kind for kind in leaders if kind in absent][: part.need]
    return Seats(part.need, dict.fromkeys(absent, 1), needed), by_role


def _leaders(gang: Gang, by_kind: Mapping[str, Sequence[Pod]]) -> list[str]:
    """The kinds that other members depend on: a leading role, or the only kind with one member."""
    roles = {kind: named_role(gang, pods[0]).lower() for kind, pods in by_kind.items()}
    named = [kind for kind, role in roles.items() if role in _LEADING_ROLES]
    single = [kind for kind, pods in by_kind.items() if len(pods) == 1]
    return named or (single if len(single) == 1 else [])


def missing_members(gang: Gang, first: Pod) -> list[Pod]:
    """Pending members that would restore the minimums. `first` is preferred to the others."""
    seats, chosen = Seats(gang.missing, gang.missing_roles), []
    for pod in sorted(gang.pending.values(), key=lambda pod: pod.uid != first.uid):
        if seats.admits(role := gang.role_of(pod.uid)):
            seats.take(role)
            chosen.append(pod)
    return chosen


def named_role(gang: Gang, pod: Pod) -> str:
    """The member's role by its gang's dialect, or else by the label that its operator sets."""
    return gang.role_of(pod.uid) or next(filter(None, map(pod.labels.get, _ROLE_LABELS)), "")


def _kinds(gang: Gang, pods: Iterable[Pod]) -> dict[str, str]:
    """Returns each pod's kind by its UID. A kind is known by the UID of its smallest member."""
    equal = defaultdict[tuple[str, object], list[Pod]](list)
    for pod in pods:
        equal[named_role(gang, pod), _template(pod)].append(pod)
    families = defaultdict[object, list[list[Pod]]](list)
    for (role, _), copies in equal.items():
        families[role, _traits(copies[0])].append(copies)
    kinds: dict[str, str] = {}
    for family in families.values():
        family.sort(key=lambda copies: sorted(copies[0].requests.items()))
        first = family[0][0]
        for copies in family:
            if not _is_about_as_large(copies[0], first):
                first = copies[0]
            kinds |= dict.fromkeys((pod.uid for pod in copies), first.uid)
    return kinds


def _traits(pod: Pod) -> object:
    """What all pods of one template share. Volumes, ports, labels and hosts may differ by pod."""
    required = pod.affinity.node_affinity.required
    terms = required.terms if required else ()
    rules = (rule for term in terms for rule in term.match_expressions)
    return (
        pod.images,
        frozenset((r, n if is_extended(r) else None) for r, n in pod.requests.items()),
        pod.resource_claims,
        frozenset(item for item in pod.node_selector.items() if item[0] != HOSTNAME),
        frozenset(rule for rule in rules if rule.key != HOSTNAME),
    )


def _is_about_as_large(pod: Pod, other: Pod) -> bool:
    ratios = (amount / other.requests[resource] for resource, amount in pod.requests.items())
    return all(1 / _ALIKE_WITHIN <= ratio <= _ALIKE_WITHIN for ratio in ratios)
