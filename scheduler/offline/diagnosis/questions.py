"""Calls plugins' `explain` hooks. If a hook fails, the answer gets a note instead."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Final

from scheduler.engine.framework.hooks import HookError
from scheduler.engine.framework.profile import Profile
from scheduler.offline import omissions
from scheduler.offline.diagnosis.answer import Answer
from scheduler.sdk import AboutData, AboutPod, Decision, Explanation, Pod, Question

_MOST_CAUSES: Final = 10
_MOST_FAULTS: Final = 3
"""Failures after which a plugin is spared a type of question, lest it time out on every node."""


@dataclass
class Remarks:
    """The sentences collected for an answer, in the same three groups as in an `Explanation`."""

    notes: list[str] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    causes: list[str] = field(default_factory=list)

    def add_to(self, answer: Answer) -> None:
        answer.missing = list(dict.fromkeys(self.missing))
        answer.notes = list(dict.fromkeys([*self.missing, *self.notes]))
        answer.causes = list(dict.fromkeys(self.causes))[:_MOST_CAUSES]


class Questions:
    def __init__(self, profiles: Mapping[str, Profile], remarks: Remarks) -> None:
        self._profiles = profiles
        self._remarks = remarks
        self._faults = Counter[tuple[str, type]]()

    async def ask(self, profile: str, plugin: str, question: Question) -> Explanation | None:
        """Returns the plugin's answer, and keeps its remarks."""
        if answer := await self._answer(profile, plugin, question):
            self._remarks.notes += answer.notes
            self._remarks.missing += answer.missing
            self._remarks.causes += answer.causes
        return answer

    async def about_data(self, profile: str, refusal: Callable[[str], str]) -> None:
        for name, plugin in self._profiles[profile].plugins.items():
            if await self.ask(profile, name, AboutData(refusal)) is None:
                self._remarks.missing += omissions.of_background(plugin)

    async def about_pod(self, pod: Pod, decision: Decision | None = None) -> str | None:
        """Asks every plugin about the pod. Returns the Reservation that the pod uses, if any."""
        profile, question = self._profiles[pod.scheduler_name], AboutPod(pod, decision)
        answers = [await self.ask(profile.name, name, question) for name in profile.explain]
        return next((each.reservation for each in answers if each and each.reservation), None)

    async def gang_of(self, pod: Pod) -> str:
        profile = self._profiles.get(pod.scheduler_name)
        for hook in profile.plan if profile else ():
            answer = await self._answer(pod.scheduler_name, hook.plugin, AboutPod(pod))
            if answer and answer.gang:
                return answer.gang
        return ""

    async def release_time(self, stand_in: Pod) -> float | None:
        answer = await self._answer(
            stand_in.scheduler_name, stand_in.stand_in_of, AboutPod(stand_in)
        )
        return answer.until if answer else None

    async def _answer(self, profile: str, plugin: str, question: Question) -> Explanation | None:
        hook, topic = self._profiles[profile].explain.get(plugin), (plugin, type(question))
        if hook is None or self._faults[topic] >= _MOST_FAULTS:
            return None
        try:
            answer: Explanation | None = await hook.awaited(question)
        except HookError as error:
            self._faults[topic] += 1
            self._remarks.missing.append(f"Part of the answer is missing, after an error {error}")
            return None
        return answer
