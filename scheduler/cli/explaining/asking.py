"""Chooses the pods and the configuration for `berth explain`, and runs the inquiry."""

from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import msgspec

from scheduler import config
from scheduler.cli.explaining import setup
from scheduler.cli.explaining.members import belongs_to
from scheduler.cli.explaining.new_pods import NewPods, kinds_for
from scheduler.cli.explaining.source import Source
from scheduler.cli.explaining.subjects import Subject
from scheduler.kube.extenders import extender_client
from scheduler.model.errors import BerthError
from scheduler.offline.diagnosis.answer import Answer, Workload
from scheduler.offline.diagnosis.cluster import as_pod
from scheduler.offline.diagnosis.inquiry import Inquiry, about_recorded
from scheduler.offline.diagnosis.trials import DryTrials, ExternalAccess
from scheduler.offline.diagnosis.verdict import Evidence
from scheduler.offline.inputs.entry import Inputs
from scheduler.offline.kinds import watched_by
from scheduler.offline.text import printable
from scheduler.sdk import Pod


@dataclass
class Asker:
    source: Source
    stack: AsyncExitStack
    config_file: Path | None
    call_extenders: bool
    read_metrics: bool

    def __post_init__(self) -> None:
        self._local = config.load(self.config_file).settings

    async def about(self, namespace: str, subject: Subject) -> Answer:
        """Explains a pod or a workload. For a workload, pending pods come before bound pods."""
        if subject.kind == "pod":
            return await self._about_pod(namespace, subject.name)
        pods = [each for each in await self.source.pods_in(namespace) if belongs_to(subject, each)]
        bound = [each for each in pods if each.node_name]
        pending = [each for each in pods if not (each.node_name or each.terminating)]
        if pending:
            pending.sort(key=_explained_first)
            alike = [p for p in pending if _is_tried_with(pending[0], p)]
            answer = await self._about_pending(alike)
        elif bound:
            answer = await self._about_pod(namespace, bound[0].name)
        else:
            raise BerthError(
                f"{subject.text} has no unfinished pod in namespace {namespace}; see -n. If it "
                "exists, `kubectl describe` tells whether it is suspended or cannot create its pods"
            )
        answer.workload = Workload(name=subject.text, bound=len(bound), pending=len(pending))
        return answer

    async def about_file(self, namespace: str, inputs: Inputs) -> Answer:
        notes = list(inputs.notes)
        given = await self.source.manifests(kinds_for(inputs), notes)
        new_pods = NewPods(inputs, namespace, given, kinds := watched_by(self._local))
        inquiry, origin = await self._inquiry(new_pods.pods[0].scheduler_name)
        if watched_by(inquiry.settings) != kinds:  # the file may have a quota, for example
            new_pods = NewPods(inputs, namespace, given, watched_by(inquiry.settings))
        inquiry.cluster.notes += [*notes, *new_pods.left_out]
        new_pods.join(inquiry.cluster)
        evidence = partial(self.source.evidence, cluster=inquiry.cluster, is_new=True)
        answer = await inquiry.about_pending(new_pods.pods, evidence)
        answer.notes += new_pods.notes
        answer.configuration = origin
        return answer

    async def _about_pod(self, namespace: str, name: str) -> Answer:
        if (manifest := await self.source.pod(namespace, name)) is None:
            problem = f"there is no pod {name} in namespace {namespace}"
            raise BerthError(printable(f"{problem}; see -n, or -f for a pod in a file"))
        try:
            pod = as_pod(manifest)
        except (ValueError, msgspec.ValidationError) as error:
            raise BerthError(printable(f"pod {name} cannot be read: {error}")) from None
        if answer := await about_recorded(pod, self._local, self.source.now):
            return answer
        if not pod.node_name and (pod.terminating or pod.finished):
            raise BerthError(f"pod {pod} has ended or is being deleted, and never had a node")
        if not pod.node_name:
            return await self._about_pending([pod])
        inquiry, origin = await self._inquiry(pod.scheduler_name, [pod])
        answer = await inquiry.about_bound(manifest)
        answer.configuration = origin
        return answer

    async def _about_pending(self, pods: Sequence[Pod]) -> Answer:
        inquiry, origin = await self._inquiry(pods[0].scheduler_name, pods)
        evidence = partial(self.source.evidence, cluster=inquiry.cluster, is_new=False)
        answer = await inquiry.about_pending(pods, evidence)
        answer.configuration = origin
        return answer

    async def _inquiry(self, scheduler: str, existing: Sequence[Pod] = ()) -> tuple[Inquiry, str]:
        """Returns the inquiry and its configuration's origin."""
        if self.config_file:
            chosen = setup.from_file(self.config_file, self._local, scheduler)
        else:
            chosen = await self.source.setup(scheduler)
        settings, access = chosen.settings, await self._access()
        trials = DryTrials(settings, self.source.now, access)
        on_page = partial(trials.load_early, but_not=set(map(str, existing))) if existing else None
        cluster = await self.source.cluster(watched_by(settings), on_page)
        cluster.notes[:0] = chosen.notes
        return Inquiry(cluster, settings, access, trials), chosen.origin

    async def _access(self) -> ExternalAccess:
        """Returns what the dry run may call. URLs come only from the user's own file."""
        extenders = None
        if self.call_extenders:
            opening = extender_client(self._local.extenders)
            extenders = await self.stack.enter_async_context(opening)
        sources = ["MetricsAPI", "Prometheus"] if self.config_file else ["MetricsAPI"]
        return ExternalAccess(self.source.get, extenders, sources if self.read_metrics else ())


def _explained_first(pod: Pod) -> tuple[bool, bool, int, str]:
    """Sorts pods that wait to be bound or are gated last, and `w-2` before `w-10`."""
    is_waiting = Evidence.in_status(pod).is_waiting
    return is_waiting, bool(pod.scheduling_gates), len(pod.name), pod.name


def _is_tried_with(first: Pod, other: Pod) -> bool:
    is_in_same_state = _explained_first(first)[:2] == _explained_first(other)[:2]
    return is_in_same_state and first.scheduler_name == other.scheduler_name
