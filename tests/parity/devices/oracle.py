"""Playing a scenario with devices to the real kube-scheduler, and freeing claims as pods go."""

import dataclasses

import msgspec

from tests.parity import stage
from tests.parity.devices.outcome import claim_names, outcome
from tests.parity.devices.scenario import Release
from tests.parity.generator.vocabulary import DEVICE_API, manifest
from tests.parity.oracle import Oracle
from tests.parity.recording import Change

_CLAIMS = f"/apis/{DEVICE_API}/namespaces/default/resourceclaims"
_BARRIER = manifest(DEVICE_API, "ResourceClaim", "barrier", spec={"devices": {}})


class DeviceOracle(Oracle):
    COLLECTIONS = stage.COLLECTIONS | stage.DEVICE_COLLECTIONS

    def __init__(self, api, log, watch, objects):
        super().__init__(api, log, watch, objects)
        self._versions = {each["metadata"]["resourceVersion"] for each in objects["resourceclaims"]}
        api.create(_BARRIER)
        self._catch_up_on_claims()

    def play(self, step):
        if isinstance(step, Release):
            self._release(step)
        super().play(step)
        self._catch_up_on_claims()

    def _after_success(self, step, attempt):
        attempt.pop("Assumed object", None)  # they are claims, which are written before the bind
        answer, node_name = super()._after_success(step, attempt)
        assert len(answer.best_nodes()) == 1, "kube-scheduler drew lots"
        pod = self._api.get(self._api.path(step.pod))
        return dataclasses.replace(answer, claims=outcome(pod, self._claim)), node_name

    def _after_failure(self, step, attempt):
        answer = super()._after_failure(step, attempt)
        return dataclasses.replace(answer, claims=outcome(step.pod, self._claim))

    def _release(self, step):
        name = step.pod["metadata"]["name"]
        if f"default/{name}" not in self._pods:
            return
        for claim_name in claim_names(self._api.delete(self._api.path(step.pod))).values():
            consumers = self._claim(claim_name)["status"]["reservedFor"]
            status = {"reservedFor": [each for each in consumers if each["name"] != name]}
            if claim_name not in step.kept and not status["reservedFor"]:
                status["allocation"] = None
            self._record(self._api.patch(f"{_CLAIMS}/{claim_name}/status", {"status": status}))

    def _claim(self, name):
        return self._record(self._api.get(f"{_CLAIMS}/{name}"))

    def _record(self, claim):
        if claim["metadata"]["resourceVersion"] not in self._versions:
            self._versions.add(claim["metadata"]["resourceVersion"])
            self.entries.append(Change("resourceclaims", msgspec.json.encode(claim)))
        return claim

    def _catch_up_on_claims(self):
        """kube-scheduler takes claims in order, so with the barrier it has heard of all before."""
        mark = {"metadata": {"annotations": {"step": str(self._steps)}}}
        self._await_cached([self._api.patch(f"{_CLAIMS}/barrier", mark)])
