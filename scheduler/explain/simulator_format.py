"""Formats one attempt's results as kube-scheduler-simulator does, for the best few nodes or all."""

from collections.abc import Mapping, Sequence, Set
from functools import cache, cached_property
from typing import Any, Final

import numpy as np

from scheduler.explain.messages import go_duration
from scheduler.explain.record import Record
from scheduler.sdk import SKIP, Nomination, Rejected, Wait

_STATUS_KEYS: Final = {
    "pre_filter": "prefilter-result-status",
    "pre_score": "prescore-result",
    "reserve": "reserve-result",
    "permit": "permit-result",
    "pre_bind": "prebind-result",
    "bind": "bind-result",
}
_VERBS: Final = ("filter", "prioritize", "preempt", "bind")


class Results:
    def __init__(self, record: Record) -> None:
        self._record = record
        self._calls = record.calls or ()
        self._names = record.verdicts.node_names if record.verdicts else ()
        self._extenders = {each.extender for each in record.extender_calls}
        self._narrowed = {c.plugin: c.answer for c in self._calls if isinstance(c.answer, Set)}
        self._filter_row = cache(self._filters_on)

    @cached_property
    def rows(self) -> Sequence[int]:
        """The rows of the nodes that were evaluated, the best first."""
        verdicts, record = self._record.verdicts, self._record
        if verdicts is None:
            return ()
        totals = sum(
            (each.weight * each.normalized for each in record.scores), 0 * verdicts.feasible
        )
        feasible = verdicts.feasible[np.argsort(-totals, kind="stable")]
        rows: list[int] = np.concatenate([feasible, verdicts.rejected().nonzero()[0]]).tolist()
        chosen = {record.node_name, *self._nominations}
        return sorted(dict.fromkeys(rows), key=lambda row: self._names[row] not in chosen)

    def by_suffix(self, count: int) -> dict[str, Any]:
        """Returns results for the best `count` nodes. All but `selected-node` need encoding."""
        shown = {self._names[row]: row for row in self.rows[:count]}
        among = shown.keys() if count < len(self.rows) else None
        raw, final = self._scores(shown)
        return {
            **self._statuses(),
            "prefilter-result": {
                plugin: sorted(names if among is None else among & names)
                for plugin, names in self._narrowed.items()
            },
            "filter-result": {name: self._filter_row(row) for name, row in shown.items()},
            "postfilter-result": self._post_filter(shown),
            "score-result": raw,
            "finalscore-result": final,
            "permit-result-timeout": {
                plugin: go_duration(answer.seconds if isinstance(answer, Wait) else 0)
                for hook, plugin, answer in self._calls
                if hook == "permit"
            },
            "selected-node": self._record.node_name or "",
            **self._extender_results(among),
        }

    @cached_property
    def _nominations(self) -> dict[str, str]:
        answers = ((call.answer, call.plugin) for call in self._calls)
        return {a.node_name: by for a, by in answers if isinstance(a, Nomination) and a.node_name}

    def _statuses(self) -> dict[str, dict[str, str]]:
        statuses: dict[str, dict[str, str]] = {key: {} for key in _STATUS_KEYS.values()}
        for hook, plugin, answer in self._calls:
            if hook in _STATUS_KEYS:
                statuses[_STATUS_KEYS[hook]][plugin] = _status(answer)
        return statuses

    def _filters_on(self, row: int) -> dict[str, str]:
        """Returns a node's filter results up to the first failure, where kube-scheduler stops."""
        assert self._record.verdicts is not None
        results = [
            each for each in self._record.verdicts.results if each.plugin not in self._extenders
        ]
        # The first result may come from a PreFilter plugin that narrowed down the nodes.
        if results and results[0].plugin in self._narrowed:
            left_out = any(mask[row] for mask in results[0].rejections.values())
            results = results[:1] if left_out else results[1:]
        plugins = list(dict.fromkeys(plugin for plugin, _ in results))
        for plugin, rejections in results:
            if reasons := dict.fromkeys(
                why.reason for why, mask in rejections.items() if mask[row]
            ):
                passed = dict.fromkeys(plugins[: plugins.index(plugin)], "passed")
                return {**passed, plugin: ", ".join(reasons)}
        return dict.fromkeys(plugins, "passed")

    def _post_filter(self, shown: Mapping[str, int]) -> dict[str, dict[str, str]]:
        if not any(call.hook == "post_filter" for call in self._calls):
            return {}
        nominated = {name: {by: "preemption victim"} for name, by in self._nominations.items()}
        return {name: nominated.get(name, {}) for name in shown}

    def _scores(self, shown: Mapping[str, int]) -> tuple[dict[str, Any], dict[str, Any]]:
        scores = [each for each in self._record.scores if each.plugin not in self._extenders]
        if not (scores and self._record.verdicts):
            return {}, {}
        position_of = {row: at for at, row in enumerate(self._record.verdicts.feasible.tolist())}
        positions = {name: position_of[row] for name, row in shown.items() if row in position_of}
        raw = {name: {s.plugin: str(s.raw[at]) for s in scores} for name, at in positions.items()}
        final = {
            name: {s.plugin: str(s.weight * s.normalized[at]) for s in scores}
            for name, at in positions.items()
        }
        return raw, final

    def _extender_results(self, among: Set[str] | None) -> dict[str, Any]:
        calls = [each for each in self._record.extender_calls if each.reply is not None]
        return {
            f"extender-{verb}-result": {
                each.extender: each.reply if among is None else _only(each.reply, among)
                for each in calls
                if each.verb == verb
            }
            for verb in (_VERBS if calls else ())
        }


def _status(answer: object) -> str:
    match answer:
        case Rejected(reason):
            return reason
        case Wait():
            return "wait"
        case Exception():
            return str(answer)
    return "" if answer is SKIP else "success"


def _only(reply: Any, nodes: Set[str]) -> Any:
    """Returns an extender's reply without the nodes that are not in `nodes`."""
    if isinstance(reply, list):
        return [each for each in reply if each["Host"] in nodes]
    cut = dict(reply)
    for field, value in reply.items():
        if field == "Nodes" and value:
            items = [each for each in value["items"] if each["metadata"]["name"] in nodes]
            cut[field] = {**value, "items": items}
        elif isinstance(value, dict):
            cut[field] = {name: each for name, each in value.items() if name in nodes}
        elif isinstance(value, list):
            cut[field] = [name for name in value if name in nodes]
    return cut
