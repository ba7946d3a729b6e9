"""A per-node hook whose answers are cached for as long as its inputs stay the same.

Each call gets proxies of the cycle and the node, which record what the hook reads. Reading an
undeclared part fails the call. The cache key has only the parts that were read so far, so a rule
that declares the whole pod still shares its answers among pods that agree in those parts.
"""

from collections import deque
from collections.abc import Hashable, Iterator, Mapping, Set
from numbers import Integral
from typing import Any, Final, NamedTuple, cast

import numpy as np

from scheduler.cache.view import CacheView
from scheduler.engine.framework.hooks import Hook
from scheduler.engine.framework.rules.answers import (
    FAILED,
    UNKNOWN,
    Answers,
    KeptAnswers,
    NodeInputs,
)
from scheduler.engine.framework.rules.reads import (
    RecordedCycle,
    RecordedObject,
    as_declared,
    is_within,
    reader_of,
)
from scheduler.engine.metrics.plugins import Meters
from scheduler.sdk import (
    MAX_AMOUNT,
    Amounts,
    Cycle,
    Kind,
    Mask,
    Node,
    Plugin,
    PluginError,
    Pod,
    Rejections,
    Scores,
    View,
)
from scheduler.sdk.attachments import Part
from scheduler.sdk.cycle import PREFETCHED, Prefetched
from scheduler.sdk.inputs import declared_inputs, is_mapping

_MOST_KEYS: Final = 8
"""A rule that reads more keys of one mapping than this is treated as reading the whole mapping."""
_CALLS_REMEMBERED: Final = 100

_Among = Mask | Amounts | None
"""Some rows of the view, or None for all."""


class _Call(NamedTuple):
    pod: Pod
    signature: object
    node: Node
    answer: object


class Rule(Hook):
    def __init__(self, plugin: Plugin, name: str, meters: Meters) -> None:
        super().__init__(plugin, name, self._recorded, meters)
        self._method = getattr(plugin, name)
        self._declared = declared_inputs(self._method)
        self._calls = deque[_Call](maxlen=_CALLS_REMEMBERED)
        self._last_prefetched: Mapping[str, Prefetched] = {}
        self._violation = ""
        # Declared kinds are always in the key, since the rule may read state built by `on_change`.
        kinds = {part for part in self._declared if isinstance(part[0], Kind)}
        fields = {part for part in self._declared if len(part) > 1 and not is_mapping(part)}
        self._key_by(kinds | fields)

    def signature(self, cycle: Cycle) -> Hashable:
        """Returns a value that is equal for cycles in which each node gets the same answer."""
        return self._parts, *[read(cycle) for read in self._readers]

    def look_ahead(self, cycle: Cycle) -> Iterator[None]:
        """Evaluates every node, one call in each step. Errors are deferred until they matter."""
        return self._ask(cycle, None, is_needed=False)

    def ask(self, cycle: Cycle, among: _Among) -> Iterator[None]:
        """Evaluates these nodes, one call in each step."""
        return self._ask(cycle, among, is_needed=True)

    def rejections(self, cycle: Cycle, among: Mask) -> Rejections:
        answers = self._complete(cycle, among)
        if not answers.codes:
            return {}
        codes = answers.by_input.take(self._nodes.by_row)
        masks = ((reason, among & (codes == code)) for reason, code in answers.codes.items())
        return {reason: mask for reason, mask in masks if np.count_nonzero(mask)}

    def scores(self, cycle: Cycle, rows: Amounts | None) -> Scores:
        return self._complete(cycle, rows).by_input.take(self._numbers(rows))

    def faults(self, view: View) -> Iterator[str]:
        """For tests: yields each sign that the rule reads more than it declared."""
        if self._violation:
            yield f"{self.plugin}.{self._name}: {self._violation}"
        for call in list(self._calls):
            cycle = Cycle(call.pod, view)
            cycle[PREFETCHED] = self._last_prefetched
            if self.signature(cycle) != call.signature:
                continue
            if (again := self._method(cycle, call.node)) != call.answer:
                yield (
                    f"{self.plugin}.{self._name} gave {call.answer!r} for pod {call.pod} on node "
                    f"{call.node}, and now gives {again!r}: it reads something that `@depends_on` "
                    "cannot name, such as the plugin's own state or the time"
                )

    def _key_by(self, parts: Set[Part]) -> None:
        """Makes these parts the cache key, and drops all cached answers."""
        self._parts = frozenset(parts)
        self._readers = [reader_of(part) for part in parts if part[0] != "node"]
        self._nodes = NodeInputs(part for part in parts if part[0] == "node")
        self._kept = KeptAnswers()
        self._answers = Answers()

    def _numbers(self, among: _Among) -> Amounts:
        return self._nodes.by_row if among is None else self._nodes.by_row[among]

    def _complete(self, cycle: Cycle, among: _Among) -> Answers:
        for _ in self.ask(cycle, among):
            pass
        return self._answers

    def _ask(self, cycle: Cycle, among: _Among, *, is_needed: bool) -> Iterator[None]:
        table, nodes = cast(CacheView, cycle.view).table, None
        worst = FAILED if is_needed else UNKNOWN
        while nodes is not self._nodes:  # restart whenever a call has changed the cache key
            if self._nodes.is_bloated:
                self._key_by(self._parts)
            nodes = self._nodes
            try:
                if not nodes.is_current(table):
                    yield from nodes.update(table)
                answers = self._answers = self._kept.for_pod(self.signature(cycle), len(nodes))
            except (TypeError, PluginError) as error:
                raise self.error(f"its inputs cannot be compared: {error}") from error
            if answers.by_input.min(initial=0) > worst:
                return
            numbers = self._numbers(among)
            lacking = (answers.by_input.take(numbers) <= worst).nonzero()[0]
            if not len(lacking):
                return
            distinct = lacking[np.unique(numbers[lacking], return_index=True)[1]]
            rows = distinct if among is None else np.arange(len(table.nodes))[among][distinct]
            for number, row in zip(numbers[distinct].tolist(), rows.tolist(), strict=True):
                call = self if is_needed else self._tentatively
                answers.put(number, call(cycle, table.nodes[row]))
                yield
                if nodes is not self._nodes:
                    break

    def _tentatively(self, cycle: Cycle, node: Node) -> Any:
        """Like a call of the hook, but a fault is neither logged nor counted."""
        self._until_timed -= 1
        started = 0 if self._until_timed else self._start_timing()
        try:
            answer = self._recorded(cycle, node)
        except (Exception, SystemExit):
            return FAILED
        if started:
            self._observe(started, answer)
        return answer if isinstance(answer, self._returns) else FAILED

    def _recorded(self, cycle: Cycle, node: Node) -> Any:
        reads = set[Part]()
        try:
            answer = self._method(
                RecordedCycle(cycle, reads), RecordedObject(node, ("node",), reads)
            )
        finally:
            if not reads <= self._parts:
                self._learn(reads)
        if isinstance(answer, Integral) and not FAILED < int(answer) <= MAX_AMOUNT:
            raise PluginError(f"node {node} scored {answer}, which does not fit 64 bits")
        if isinstance(answer, self._returns):
            self._last_prefetched = cycle.get(PREFETCHED) or {}
            self._calls.append(_Call(cycle.pod, self.signature(cycle), node, answer))
        return answer

    def _learn(self, reads: Set[Part]) -> None:
        further = {part for part in reads if not is_within(part, self._parts)}
        for part in sorted(further, key=as_declared):
            if not is_within(part, self._declared):
                is_of_cycle = str(part[0]).startswith("cycle")
                fix = "remove `@depends_on`" if is_of_cycle else "name that in `@depends_on`"
                self._violation = f"it uses {as_declared(part)}, which it has not declared: {fix}"
                raise PluginError(self._violation)
        if not further:
            return
        parts = further | self._parts
        for mapping in {part[:2] for part in further if is_within(part[:2], self._declared)}:
            if sum(part[:2] == mapping for part in parts) > _MOST_KEYS:
                parts.add(mapping)
        self._key_by(parts)
