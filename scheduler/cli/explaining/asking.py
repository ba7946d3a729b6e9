"""Reads the cluster and the configuration for `berth explain`, and runs the inquiry."""

import time
from contextlib import AsyncExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from scheduler import config
from scheduler.cli.blocking_extenders import refuse_to_bind
from scheduler.cli.explaining import reading, setup
from scheduler.kube import Client
from scheduler.kube.extenders import extender_client
from scheduler.model.errors import BerthError
from scheduler.offline.diagnosis.answer import Answer
from scheduler.offline.diagnosis.cluster import as_pod
from scheduler.offline.diagnosis.inquiry import Inquiry, about_recorded
from scheduler.offline.diagnosis.new_pods import NewPods
from scheduler.offline.diagnosis.trials import DryTrials, ExternalAccess
from scheduler.offline.inputs.entry import Inputs
from scheduler.offline.kinds import watched_by


@dataclass
class Asker:
    client: Client
    stack: AsyncExitStack
    config_file: Path | None
    call_extenders: bool
    read_metrics: bool

    def __post_init__(self) -> None:
        self._local = config.load(self.config_file).settings

    async def about_pod(self, namespace: str, name: str) -> Answer:
        manifest = await reading.read_pod(self.client, namespace, name)
        pod = as_pod(manifest)
        if answer := await about_recorded(pod, self._local, time.time()):
            return answer
        if not pod.node_name and (pod.terminating or pod.finished):
            raise BerthError(f"pod {pod} has ended or is being deleted, and never had a node")
        inquiry, origin = await self._inquiry(pod.scheduler_name, about=str(pod))
        asking = inquiry.about_bound(manifest) if pod.node_name else inquiry.about_pending([pod])
        answer = await asking
        answer.configuration = origin
        return answer

    async def about_file(self, namespace: str, inputs: Inputs) -> Answer:
        notes = list(inputs.notes)
        policies = await reading.read_policies(self.client, notes)
        new_pods = NewPods(inputs, namespace, policies, watched_by(self._local))
        inquiry, origin = await self._inquiry(new_pods.pods[0].scheduler_name)
        inquiry.cluster.notes += notes
        new_pods.join(inquiry.cluster)
        answer = await inquiry.about_pending(new_pods.pods)
        answer.configuration = origin
        return answer

    async def _inquiry(self, scheduler: str, about: str = "") -> tuple[Inquiry, str]:
        """Returns the inquiry and its configuration's origin. `about` names an existing pod."""
        if self.config_file:
            chosen = setup.from_file(self.config_file, self._local, scheduler)
        else:
            chosen = await setup.from_cluster(self.client, scheduler)
        settings, now, access = chosen.settings, time.time(), await self._access()
        trials = DryTrials(settings, now, access)
        on_page = partial(trials.load_early, but_not=[about]) if about else None
        cluster = await reading.read_cluster(self.client, watched_by(settings), now, on_page)
        cluster.notes[:0] = chosen.notes
        return Inquiry(cluster, settings, access, trials), chosen.origin

    async def _access(self) -> ExternalAccess:
        """Returns what the dry run may call. URLs come only from the user's own file."""
        extenders = None
        if self.call_extenders:
            opening = extender_client(self._local.extenders, refuse_to_bind)
            extenders = await self.stack.enter_async_context(opening)
        sources = ["MetricsAPI", "Prometheus"] if self.config_file else ["MetricsAPI"]
        get = partial(self.client.request, "GET")
        return ExternalAccess(get, extenders, sources if self.read_metrics else ())
