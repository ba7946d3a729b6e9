"""What kube-scheduler was shown and what it answered, in a form that Berth can be put through."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Answer:
    """One scheduler's judgement of one pod."""

    feasible: frozenset = frozenset()
    scores: dict = field(default_factory=dict)
    """Weighted, by plugin and then by node. With one feasible node nothing is scored."""
    message: str = ""
    is_error: bool = False
    nominated_node: str = ""
    victims: frozenset = frozenset()
    claims: dict = field(default_factory=dict)
    """What became of the pod's resource claims."""

    def best_nodes(self):
        totals = {node: sum(each[node] for each in self.scores.values()) for node in self.feasible}
        return {node for node, total in totals.items() if total == max(totals.values())}


@dataclass(frozen=True)
class Change:
    """An object as the API server sent it."""

    plural: str
    json: bytes
    is_deletion: bool = False


@dataclass(frozen=True)
class Question:
    """A pending pod, judged against the changes that come before it in the recording."""

    pod: bytes
    answer: Answer
    chosen_node: str


@dataclass(frozen=True)
class Recording:
    seed: int
    config: dict
    entries: list
