"""Calls plugins' hooks, with timeouts, result checks, metrics and error handling."""

import asyncio
import inspect
import logging
import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence, Set
from numbers import Integral, Real
from time import perf_counter
from types import CoroutineType, NoneType
from typing import Any, Final, NamedTuple

import numpy as np

from scheduler.engine.framework.annotations import check_added
from scheduler.engine.metrics.plugins import IS_TRIAL, Meters
from scheduler.engine.settings import has_hook
from scheduler.engine.tasks import within
from scheduler.explain.record import CALLS, Call
from scheduler.model.errors import BerthError
from scheduler.sdk import (
    SKIP,
    Code,
    Cycle,
    Explanation,
    Node,
    Nomination,
    Plugin,
    Pod,
    Rejected,
    Transformed,
    Wait,
)

log = logging.getLogger(__name__)

CYCLE_TIMEOUT: Final = 10
"""The timeout, in seconds, of an async hook in the scheduling cycle, where it blocks all pods."""
_TIMED_EVERY: Final = 23
"""Every nth call is timed. A prime avoids sampling the same step of a periodic workload."""


class _Contract(NamedTuple):
    point: str
    """The extension point's name in error messages."""
    returns: tuple[type, ...]
    timeout: float = CYCLE_TIMEOUT


_CONTRACTS: Final = {
    "pre_enqueue": _Contract("PreEnqueue", (Rejected, NoneType)),
    "queue_sort": _Contract("QueueSort", (tuple,)),
    "queue_group": _Contract("QueueGroup", (Hashable,)),
    "queue_parent": _Contract("QueueParent", (Hashable,)),
    "queue_rank": _Contract("QueueRank", (tuple,)),
    "wake_ups": _Contract("WakeUps", (Iterable,)),
    "prefetch_key": _Contract("PrefetchKey", (Hashable,)),
    "prefetch": _Contract("Prefetch", (object,)),
    "plan": _Contract("Plan", (Rejected, NoneType), timeout=120),
    "signature": _Contract("Signature", (object,)),
    "pre_filter": _Contract("PreFilter", (NoneType, Code, Rejected, Set)),
    "filter": _Contract("Filter", (NoneType, Rejected)),
    "filter_nodes": _Contract("Filter", (NoneType, dict, Mapping)),
    "post_filter": _Contract("PostFilter", (NoneType, Nomination, Rejected)),
    "beyond_eviction": _Contract("Filter", (NoneType, dict, Mapping)),
    "judge_together": _Contract("JudgeTogether", (NoneType, Rejected)),
    "victim_rules": _Contract("VictimRules", (NoneType, Rejected, Sequence)),
    "on_eviction": _Contract("OnEviction", (object,)),
    "judge_victim": _Contract("JudgeVictim", (NoneType, Rejected, int, Integral)),
    "victim_groups": _Contract("VictimGroups", (Iterable,)),
    "still_holds": _Contract("StillHolds", (bool,)),
    "pre_score": _Contract("PreScore", (NoneType, Code)),
    "score": _Contract("Score", (int, Integral)),
    "score_nodes": _Contract("Score", (np.ndarray,)),
    "normalize_scores": _Contract("NormalizeScore", (np.ndarray,)),
    "claim": _Contract("Reserve", (NoneType, Mapping)),
    "claims_to_keep": _Contract("ClaimsToKeep", (NoneType, Mapping)),
    "reserve": _Contract("Reserve", (NoneType, Rejected)),
    "unreserve": _Contract("Unreserve", (object,)),
    "permit": _Contract("Permit", (NoneType, Rejected, Wait)),
    "pre_bind": _Contract("PreBind", (NoneType, Rejected), timeout=600),
    "bind": _Contract("Bind", (NoneType, Rejected, Code), timeout=60),
    "post_bind": _Contract("PostBind", (object,), timeout=60),
    "review_failure": _Contract("ReviewFailure", (NoneType, Rejected)),
    "on_failure": _Contract("OnFailure", (NoneType, bool)),
    "on_change": _Contract("OnChange", (object,)),
    "reconcile": _Contract("Reconcile", (NoneType, Real), timeout=60),
    "background": _Contract("Background", (object,), timeout=math.inf),
    "close": _Contract("Close", (object,), timeout=2),
    "explain": _Contract("Explain", (NoneType, Explanation)),
    "transform_pod": _Contract("TransformPod", (NoneType, Pod)),
    "transform_node": _Contract("TransformNode", (NoneType, Node)),
    "before_pre_filter": _Contract("BeforePreFilter", (NoneType, Transformed, Rejected)),
    "after_pre_filter": _Contract("AfterPreFilter", (NoneType, Transformed, Rejected)),
    "before_filter": _Contract("BeforeFilter", (NoneType, Transformed, Rejected)),
    "after_post_filter": _Contract("AfterPostFilter", (object,)),
    "before_score": _Contract("BeforeScore", (NoneType, Transformed)),
}
_TRACED: Final = {"pre_filter", "post_filter", "pre_score", "reserve", "permit", "pre_bind", "bind"}
"""The hooks whose results are traced for a full record, since the Decision does not hold them."""
_BEFORE_THE_BINDING: Final = {
    name
    for name in _CONTRACTS.keys() - {"unreserve", "bind", "post_bind"}
    if "cycle" in inspect.signature(getattr(Plugin, name)).parameters
}
"""The hooks that can add annotations for the Binding."""


class HookError(BerthError):
    """A plugin raised, or broke its hook's contract. The text names the plugin."""


class Hook:
    """One hook of one plugin. It returns what the contract allows, or raises `HookError`."""

    def __init__(
        self,
        plugin: Plugin,
        name: str,
        wrapped: Callable[..., Any] | None = None,
        meters: Meters | None = None,
    ) -> None:
        self.plugin = plugin.name
        self._name = name
        self._is_traced = name in _TRACED
        self._may_annotate = name in _BEFORE_THE_BINDING
        self.point, self._returns, timeout = _CONTRACTS[name]
        self._timeout = plugin.timeouts.get(name, timeout)
        self._function = wrapped or getattr(plugin, name)
        self._passed: set[type] = set()
        """The result types that have passed the contract's check, which is not repeated."""
        self._logged: set[type[BaseException]] = set()
        self._last_error = ""
        self._meter = meters(self.plugin, self.point) if meters else None
        self._until_timed = 1

    def __call__(self, *args: Any) -> Any:
        self._until_timed -= 1
        started = 0 if self._until_timed else self._start_timing()
        try:
            result = self._function(*args)
        except (Exception, SystemExit) as error:
            raise self._raised(error, args, started) from error
        if started:
            self._observe(started, result)
        if self._is_traced and (calls := args[0].get(CALLS)) is not None:
            calls.append(Call(self._name, self.plugin, result))
        if self._may_annotate and args[0].annotations:
            self._check_annotations(args[0])
        return result if type(result) in self._passed else self._checked(result)

    def for_each(self, cycle: Cycle, nodes: Iterable[Node]) -> list[Any]:
        """Calls a per-node hook for each node. Results are checked in bulk, which is faster."""
        function = self._function
        self._until_timed -= 1
        started = 0 if self._until_timed else self._start_timing()
        try:
            results = [function(cycle, node) for node in nodes]
        except (Exception, SystemExit) as error:
            raise self._raised(error, (), started) from error
        if started:
            self._observe(started, None)
        if cycle.annotations:
            self._check_annotations(cycle)
        if not self._passed.issuperset(map(type, results)):
            for unstarted in (each for each in results if isinstance(each, CoroutineType)):
                unstarted.close()
            for result in results:
                self._checked(result)
        return results

    async def awaited(self, *args: Any) -> Any:
        """Calls a hook that may be `async def`, within its timeout."""
        self._until_timed -= 1
        started = 0 if self._until_timed else self._start_timing()
        try:
            result = self._function(*args)
            if result is not None and result is not SKIP and inspect.isawaitable(result):
                seconds = self._timeout
                result = await (
                    within(seconds, result, BerthError) if seconds < math.inf else result
                )
        except asyncio.CancelledError as error:
            task = asyncio.current_task()
            if task and task.cancelling():
                raise
            # only something that the hook awaited was cancelled
            raise self._raised(error, args, started) from error
        except (Exception, SystemExit) as error:
            raise self._raised(error, args, started) from error
        if started:
            self._observe(started, result)
        if self._is_traced and (calls := args[0].get(CALLS)) is not None:
            calls.append(Call(self._name, self.plugin, result))
        if self._may_annotate and args[0].annotations:
            self._check_annotations(args[0])
        return result if type(result) in self._passed else self._checked(result)

    def notify(self, *args: object) -> Any:
        """Calls the hook. If it fails, logs the error and returns None."""
        try:
            return self(*args)
        except HookError as error:
            self.log_once(error)
            return None

    def step(self, steps: Iterator[object]) -> bool:
        """Advances a generator that the hook returned. Returns False if it has ended or failed."""
        try:
            next(steps)
        except StopIteration:
            return False
        except (Exception, SystemExit) as error:
            self.log_once(self._raised(error, ()))
            return False
        return True

    @staticmethod
    def all_results(hooks: Iterable["Hook"], cycle: Cycle) -> list[object] | None:
        """Returns every hook's unchecked result, or None if any hook returns None or fails."""
        answers = []
        for hook in hooks:
            try:
                answer = hook._function(cycle)
            except (Exception, SystemExit) as error:
                hook.log_once(hook._raised(error, ()))
                return None
            if answer is None:
                return None
            answers.append(answer)
        return answers

    def log_once(self, error: HookError, subject: object = None) -> None:
        """Logs the error unless it repeats the last one, as it may for thousands of objects."""
        if str(error) != self._last_error:
            self._last_error = str(error)
            log.error("%s%s", f"for {subject}, " if subject else "", error)

    def error(self, cause: str) -> HookError:
        """Returns a `HookError` with this cause, and counts it in the metrics."""
        if self._meter and not IS_TRIAL.get():
            self._meter.count_error()
        if self.point == "Filter":
            return HookError(f'running "{self.plugin}" filter plugin: {cause}')
        return HookError(f'running {self.point} plugin "{self.plugin}": {cause}')

    def _start_timing(self) -> float:
        self._until_timed = _TIMED_EVERY
        return perf_counter()

    def _observe(self, started: float, result: object) -> None:
        if self._meter and not IS_TRIAL.get():
            seconds = perf_counter() - started
            status = Code.SUCCESS if result is None else _status_of(result)
            self._meter.observe(status, seconds)

    def _check_annotations(self, cycle: Cycle) -> None:
        if problems := check_added(cycle, self.plugin):
            if problems.removed:
                error = self.error(
                    "; ".join(f"{why}, so it is left out" for why in problems.removed)
                )
                self.log_once(error, f"pod {cycle.pod}")
            if problems.overflow:
                raise self.error(problems.overflow)

    def _checked(self, result: Any) -> Any:
        if result is SKIP and Code in self._returns:
            return result
        if isinstance(result, CoroutineType):
            result.close()
            raise self.error("this hook must be a plain `def`, not an `async def`")
        if not isinstance(result, self._returns) or (type(result) is Code and result is not SKIP):
            allowed = " or ".join(dict.fromkeys(map(_describe, self._returns)))
            raise self.error(f"it returned {result!r:.80}, not {allowed}")
        if type(result) is not Code:  # SKIP is the only Code allowed, so check each one
            self._passed.add(type(result))
        return result

    def _raised(self, error: BaseException, args: tuple[Any, ...], started: float = 0) -> HookError:
        if started:
            self._observe(started, Code.ERROR)
        if self._is_traced and (calls := args[0].get(CALLS)) is not None:
            bare = HookError(str(error))  # a traceback would keep its frames alive
            calls.append(Call(self._name, self.plugin, bare))
        if isinstance(error, BerthError):
            return self.error(str(error))
        if type(error) not in self._logged:  # a burst of pods would repeat it thousands of times
            self._logged.add(type(error))
            log.error("plugin %s raised in %s", self.plugin, self.point, exc_info=error)
        return self.error(f"{type(error).__name__}: {error}")


def hooks_of(
    plugins: Iterable[Plugin], name: str, meters: Meters | None = None
) -> tuple[Hook, ...]:
    having = (plugin for plugin in plugins if has_hook(type(plugin), name))
    return tuple(Hook(plugin, name, meters=meters) for plugin in having)


def _status_of(result: object) -> Code:
    match result:
        case Code():
            return result
        case Rejected():
            return result.code
        case Wait():
            return Code.WAIT
    return Code.SUCCESS


def _describe(allowed: type) -> str:
    words: Mapping[type, str] = {
        NoneType: "None",
        Code: "SKIP",
        Integral: "int",
        Real: "seconds",
        Mapping: "dict",
    }
    return words.get(allowed, allowed.__name__)
