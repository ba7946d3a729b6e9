"""The estimators that come with Berth."""

from collections.abc import Hashable, Sequence

from scheduler.sdk import Args, Estimator, Handle, Pod, Resources


class DefaultEstimator(Estimator):
    """Overrides nothing, so Koordinator's formulas apply."""

    name = "defaultEstimator"


_Totals = dict[str, tuple[int, int]]
"""For each resource, the total use of some pods and the number of those pods."""


class LearningEstimator(Estimator):
    """Expects a pod to use what the settled pods of its controller use on average."""

    name = "learningEstimator"

    def __init__(self, args: Args, handle: Handle) -> None:
        super().__init__(args, handle)
        self._totals: dict[Hashable, _Totals] = {}
        self._samples: dict[str, tuple[tuple[Hashable, ...], tuple[Resources, ...]]] = {}

    def estimate_pod(self, pod: Pod) -> Resources | None:
        totals = self._totals.get(_controller(pod))
        if totals is None:
            return None
        means = {name: -(-amount // pods) for name, (amount, pods) in totals.items()}
        return {name: min(mean, pod.limits.get(name, mean)) for name, mean in means.items()}

    def learn(self, node_name: str, measured: Sequence[tuple[Pod, Resources]]) -> None:
        self._count(*self._samples.pop(node_name, ((), ())), sign=-1)
        if measured:
            samples = tuple(_controller(pod) for pod, _ in measured), tuple(u for _, u in measured)
            self._samples[node_name] = samples
            self._count(*samples, sign=1)

    def _count(self, keys: Sequence[Hashable], usages: Sequence[Resources], *, sign: int) -> None:
        for key, usage in zip(keys, usages, strict=True):
            if key is None:
                continue
            totals = self._totals.setdefault(key, {})
            for name, used in usage.items():
                amount, pods = totals.pop(name, (0, 0))
                if pods + sign:
                    totals[name] = amount + sign * used, pods + sign
            if not totals:
                del self._totals[key]


def _controller(pod: Pod) -> Hashable:
    owner = pod.controller
    return owner and (owner.uid or (pod.namespace, owner.kind, owner.name))
