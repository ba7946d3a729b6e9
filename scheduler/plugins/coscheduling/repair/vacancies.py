"""Tracks vacancies: the room that a gang's lost members have left on their nodes."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from scheduler.plugins.coscheduling.planning.shapes import demand
from scheduler.plugins.coscheduling.spec import Declaration
from scheduler.sdk import Claims, Hold, Overlay, Pod


class Vacancy(NamedTuple):
    lost: Pod
    role: str
    claims: Claims

    @property
    def held_pod(self) -> Pod:
        return self.lost.replace(uid=f"vacancy/{self.lost.uid}", deletion_time=None)

    def is_on_an_open_node(self, view: Overlay) -> bool:
        if (node := view.node(self.lost.node_name)) is None or node.unschedulable:
            return False
        return all(each.is_tolerated(self.lost.tolerations) for each in node.taints if each.is_hard)

    def is_free(self, view: Overlay, *, beside_others: bool = False) -> bool:
        """Whether the lost pod would fit again. Devices may supply resources that nodes omit."""
        if (node := view.node(self.lost.node_name)) is None:
            return False
        wanted, taken = demand(self.lost), Counter[str]()
        for each in view.holds_on(node.name) if beside_others else ():
            if each.hold.urgent:
                taken.update(demand(each.pod))
        listed = wanted.keys() & node.allocatable.keys()
        return all(view.free(node.name, name) >= wanted[name] + taken[name] for name in listed)


@dataclass(eq=False)
class Repair:
    """One gang's vacancies. They outlive the members, since a workload may restart them all."""

    gang_id: str
    first_lost: Pod
    declaration: Declaration
    vacancies: dict[str, Vacancy] = field(default_factory=dict)
    """The vacancies, by the lost pod's UID."""
    by_node: dict[str, dict[str, Vacancy]] = field(default_factory=dict)
    occupied: set[str] = field(default_factory=set)
    """The UIDs of the lost pods that are still on their nodes. Their room needs no hold yet."""
    filled: list[Pod] = field(default_factory=list)
    """The `held_pod` of each vacancy that was just filled, and whose hold has yet to end."""
    sources: set[tuple[str, str]] = field(default_factory=set)
    terms: Hold | None = None
    since: float = 0

    def add(self, vacancy: Vacancy) -> None:
        lost = vacancy.lost
        self.vacancies[lost.uid] = self.by_node.setdefault(lost.node_name, {})[lost.uid] = vacancy

    def pop(self, uid: str) -> Vacancy:
        vacancy = self.vacancies.pop(uid)
        del self.by_node[name := vacancy.lost.node_name][uid]
        if not self.by_node[name]:
            del self.by_node[name]
        self.occupied.discard(uid)
        return vacancy

    def vacancy_like(self, pod: Pod, role: str) -> Vacancy | None:
        """A vacancy with the pod's role and requests, preferably on the pod's own node."""
        for vacancies in self.by_node.get(pod.node_name, {}), self.vacancies:
            for each in vacancies.values():
                if (each.role, each.lost.requests) == (role, pod.requests):
                    return each
        return None

    def count_usable(self, view: Overlay, now: float) -> int:
        """How many vacancies can take a replacement, now or once their pods have left."""
        return sum(
            each.is_on_an_open_node(view)
            and (not each.lost.is_overdue(now) if uid in self.occupied else each.is_free(view))
            for uid, each in self.vacancies.items()
        )
