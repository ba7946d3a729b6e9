"""Computes one cycle's choices on all nodes, as arrays. Similar pods reuse earlier choices."""

from collections.abc import Hashable, Iterator
from typing import Any, Final, cast

import numpy as np
from numpy.typing import NDArray

from scheduler.plugins.reservation.cache import Entry
from scheduler.plugins.reservation.scheduling.changes import rows_of
from scheduler.plugins.reservation.scheduling.choice import Choice, Chooser
from scheduler.plugins.reservation.scheduling.offers import NONE, SEVERAL, Offers
from scheduler.plugins.reservation.use import OWNERS
from scheduler.sdk import FROM_STAND_INS, POD_SLOTS, Amounts, Cycle, Mask, Nodes, Pod, Scores, View

_FIRST_IN_ORDER: Final = 1000
_NO_ORDER: Final = 2**63
_CHOICE: Final = np.dtype([("score", np.int64), ("order", np.uint64), ("reasons", np.int64)])
_SHAPES_KEPT: Final = 16
_CHOICES_KEPT: Final = 8
"""Cached choices per node. Filters see a node both with and without held pods and victims."""


class _Answers:
    """The choices of the pods that have the same offers and requests."""

    def __init__(self, node_count: int, input_count: int) -> None:
        self.reasons: dict[tuple[str, ...], int] = {(): 0}
        """A number for each set of reasons, in order."""
        self.of_kind = np.array([self.encode(Choice())] * 2, dtype=_CHOICE)
        self.kind_is_ambiguous: Mask = np.array([NONE, SEVERAL]) == SEVERAL
        self.of_inputs: dict[tuple[int, ...], tuple[int, int, int]] = {}
        """The choices on ambiguous nodes, keyed by all their inputs."""
        self.latest = np.zeros(node_count, dtype=_CHOICE)
        self.latest_inputs = np.full((input_count, node_count), -1)

    def encode(self, choice: Choice) -> tuple[int, int, int]:
        order = min(choice.entry.reservation.order, _NO_ORDER) if choice.entry else _NO_ORDER
        return choice.score, int(order), self.reasons.setdefault(choice.reasons, len(self.reasons))


class Options:
    """The Reservations that a cycle's pod may use. Their stand-ins are removed from its view.

    A node is ambiguous if the other filters see more room there than the pod may use, so that
    `Chooser.choose` must decide. A node with a single usable Reservation is ambiguous only if that
    Reservation is too small, or another owner has a hold in it.
    """

    def __init__(self, chooser: Chooser, offers: Offers, unheld: View | None = None) -> None:
        """`unheld` is the view in which the offers were found. It has no held pods."""
        self.chooser = chooser
        self.offers = offers
        self._unheld = unheld
        self.with_victims: set[str] = set()
        """The nodes that are ambiguous because a victim there is in a Reservation."""
        self._has_held_owner: Mask | bool = False

    def offered(self, nodes: Nodes) -> Mask:
        is_offered: Mask = self.offers.kinds[rows_of(nodes)] != NONE
        return is_offered

    def rejections(self, cycle: Cycle, nodes: Nodes) -> Iterator[tuple[str, Mask]]:
        self._note_held_owners(cycle)
        answers = self._answers(cycle.pod)
        codes = self._choices(cycle, nodes, answers)["reasons"]
        if codes.any():
            reasons = list(answers.reasons)
            for code in np.bincount(codes).nonzero()[0].tolist():
                yield from ((reason, codes == code) for reason in reasons[code])

    def scores(self, cycle: Cycle, nodes: Nodes) -> Scores:
        choices = self._choices(cycle, nodes, self._answers(cycle.pod))
        scores, first = choices["score"].copy(), choices["order"].argmin()
        if int(choices["order"][first]) < _NO_ORDER:
            scores[first] = _FIRST_IN_ORDER
        return scores

    def entry_on(self, cycle: Cycle, node_name: str) -> Entry | None:
        if not (usable := self.offers.on_node.get(node_name)):
            return None
        nodes = cycle.view.nodes
        if (self._ambiguous(nodes, self._answers(cycle.pod)) & nodes.named([node_name])).any():
            return self.chooser.choose(cycle.pod, cycle.view, node_name).entry
        return usable[0]

    def _note_held_owners(self, cycle: Cycle) -> None:
        view, unheld = cycle.view, self._unheld
        for name in (*cycle.pod.requests, POD_SLOTS):
            if unheld and view.total(FROM_STAND_INS, name) != unheld.total(FROM_STAND_INS, name):
                seen, before = (each.nodes.tally(FROM_STAND_INS, name) for each in (view, unheld))
                self._has_held_owner |= (seen > before) & (self.offers.kinds != NONE)

    def _answers(self, pod: Pod) -> _Answers:
        offers, shape = self.offers, cast(Hashable, (pod.requests, pod.host_ports))
        if shape not in offers.answers:
            if len(offers.answers) >= _SHAPES_KEPT:
                del offers.answers[next(iter(offers.answers))]
            offers.answers[shape] = _Answers(len(offers.kinds), len(pod.requests) + 4)
        answers = cast(_Answers, offers.answers[shape])
        if new := offers.samples[len(answers.of_kind) :]:
            choices = [self.chooser.take_alone(pod, *each) for each in filter(None, new)]
            encoded = np.array([answers.encode(each or Choice()) for each in choices], _CHOICE)
            answers.of_kind = np.append(answers.of_kind, encoded)
            is_short = [each is None for each in choices]
            answers.kind_is_ambiguous = np.append(answers.kind_is_ambiguous, is_short)
        return answers

    def _ambiguous(self, every: Nodes, answers: _Answers) -> Mask:
        ambiguous: Mask = answers.kind_is_ambiguous[self.offers.kinds] | self._has_held_owner
        return ambiguous | every.named(self.with_victims) if self.with_victims else ambiguous

    def _choices(self, cycle: Cycle, nodes: Nodes, answers: _Answers) -> NDArray[Any]:
        rows = rows_of(nodes)
        choices: NDArray[Any] = answers.of_kind.take(self.offers.kinds[rows])
        if (ambiguous := self._ambiguous(cycle.view.nodes, answers)[rows]).any():
            self._update(cycle, rows[ambiguous], answers)
            choices[ambiguous] = answers.latest[rows[ambiguous]]
        return choices

    def _update(self, cycle: Cycle, rows: Amounts, answers: _Answers) -> None:
        """Updates `answers.latest` for these rows of the cycle's view."""
        pod, view, every = cycle.pod, cycle.view, cycle.view.nodes
        free = map(every.free, (*sorted(pod.requests), POD_SLOTS))
        columns = rows_of(every), self.offers.versions, every.tally(OWNERS, None), *free
        inputs = np.array([column[rows] for column in columns])
        is_stale = (inputs != answers.latest_inputs[:, rows]).any(axis=0)
        if not is_stale.any():
            return
        known, stale = answers.of_inputs, rows[is_stale]
        if len(known) > _CHOICES_KEPT * len(every):
            known.clear()
        keys = list(zip(*inputs[:, is_stale].tolist(), strict=True))
        for key in [key for key in keys if key not in known]:
            known[key] = answers.encode(self.chooser.choose(pod, view, every[key[0]].name))
        answers.latest[stale] = [known[key] for key in keys]
        answers.latest_inputs[:, stale] = inputs[:, is_stale]
