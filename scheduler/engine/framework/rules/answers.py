"""Caches a rule's answers. Nodes with equal inputs share one number and one answer."""

from collections.abc import Hashable, Iterable, Iterator
from itertools import compress, count
from operator import is_not
from typing import Final

import numpy as np

from scheduler.cache.node_table import NodeTable
from scheduler.engine.framework.rules.reads import value_of
from scheduler.sdk import Amounts, Node, Rejected
from scheduler.sdk.attachments import Part

UNKNOWN: Final = -(2**63)
FAILED: Final = UNKNOWN + 1
"""The call raised. The error is reported only when a decision needs this answer."""

MOST_PODS: Final = 1024
"""For how many distinct pods a rule keeps answers."""
MOST_BYTES: Final = 16 * 2**20
_BYTES_PER_REASON: Final = 256
_SPARE_INPUTS: Final = 1024


class NodeInputs:
    def __init__(self, parts: Iterable[Part]) -> None:
        self._parts = list(parts)
        self._numbers: dict[Hashable, int] = {}
        self._nodes: list[Node | None] = []
        self._version: tuple[NodeTable, int] | None = None
        self.by_row: Amounts = np.empty(0, dtype=np.int64)

    def __len__(self) -> int:
        return len(self._numbers)

    @property
    def is_bloated(self) -> bool:
        """Whether most of the numbers are of inputs that no node has any more."""
        return len(self._numbers) > 2 * len(self._nodes) + _SPARE_INPUTS

    def is_current(self, table: NodeTable) -> bool:
        return self._version == (table, table.changes)

    def update(self, table: NodeTable) -> Iterator[None]:
        """Reads the nodes that changed since the last update, one in each step."""
        self._version, size = None, len(table.nodes)
        self._nodes = self._nodes[:size] + [None] * (size - len(self._nodes))
        self.by_row = np.resize(self.by_row, size)
        for row in list(compress(count(), map(is_not, table.nodes, self._nodes))):
            node = table.nodes[row]
            key = tuple([value_of(part, node) for part in self._parts])
            self.by_row[row] = self._numbers.setdefault(key, len(self._numbers))
            self._nodes[row] = node
            yield
        self._version = table, table.changes


class Answers:
    """A rule's answers for pods that look the same to it."""

    def __init__(self) -> None:
        self.by_input: Amounts = np.empty(0, dtype=np.int64)
        """For each input, a score or the code of a rejection. For a filter, 0 means a pass."""
        self.codes: dict[Rejected, int] = {}
        self.counted_bytes = 0

    def put(self, number: int, answer: Rejected | int | None) -> None:
        if isinstance(answer, Rejected):
            answer = self.codes.setdefault(answer, len(self.codes) + 1)
        self.by_input[number] = answer or 0


class KeptAnswers:
    """The answers for the pods that were seen last, in bounded memory."""

    def __init__(self) -> None:
        self._by_pod: dict[Hashable, Answers] = {}
        self._latest = Answers()
        self._bytes = 0

    def for_pod(self, key: Hashable, node_inputs: int) -> Answers:
        self._count(self._latest)  # it may have grown since it was last returned
        kept = self._by_pod.pop(key, None)  # reinserted below as the newest entry
        answers = self._latest = self._by_pod[key] = kept or Answers()
        if missing := node_inputs - len(answers.by_input):
            answers.by_input = np.append(answers.by_input, np.full(missing, UNKNOWN))
            self._count(answers)
        while len(self._by_pod) > (1 if self._bytes > MOST_BYTES else MOST_PODS):
            self._bytes -= self._by_pod.pop(next(iter(self._by_pod))).counted_bytes
        return answers

    def _count(self, answers: Answers) -> None:
        size = answers.by_input.nbytes + _BYTES_PER_REASON * len(answers.codes)
        self._bytes += size - answers.counted_bytes
        answers.counted_bytes = size
