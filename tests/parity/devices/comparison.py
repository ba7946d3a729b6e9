"""Putting Berth through a recording with devices, and saying where it differs."""

import dataclasses
from contextlib import closing

import msgspec
import yaml

from tests.parity.comparison import Comparison
from tests.parity.devices.known_differences import FULL_DEVICE, LATER_ALL, explanation
from tests.parity.devices.outcome import EXTENDED, claim_names
from tests.parity.devices.replay import Replay
from tests.parity.recording import Change

_PHRASES = (
    "cannot allocate all claims",
    "not available on the node",
    "deallocation of ResourceClaim completed",
    "does not exist",
    "CEL runtime error",
    "exceeds the claim limit",
    "is currently being updated",
    "constraint would not be satisfied",
    "is invalid",
)
_FIELDS = (
    *("firstAvailable", "All", "adminAccess", "matchAttribute", "selectors", "opaque"),
    *("tolerations", "distinctAttribute", "capacity"),
)
EXERCISED = [
    *(("failed with", each) for each in _PHRASES),
    *(("placed with", each) for each in (*_FIELDS, "a shared claim", "a template", EXTENDED)),
    *(("known difference", each) for each in (LATER_ALL, FULL_DEVICE)),
]


def compare(recording, *, until_a_difference=False):
    comparison = Comparison()
    with closing(Replay(recording.config)) as berth:
        for entry in recording.entries:
            if isinstance(entry, Change):
                berth.hear(entry)
                continue
            pod, theirs = msgspec.json.decode(entry.pod), entry.answer
            claims = [berth.claim(name) for name in claim_names(pod).values()]
            ours, node_name = berth.judge(pod)
            if ours.is_error and ours != theirs and theirs.message in berth.errors_by_node(pod):
                ours = dataclasses.replace(ours, message=theirs.message)
            if (_gist(ours), node_name) == (_gist(theirs), entry.chosen_node):
                comparison.counts.update(_exercised(pod, claims, ours))
            elif known := explanation(theirs, ours, pod, claims, berth):
                comparison.counts["known difference", known] += 1
            else:
                comparison.differences.append(_describe(recording, pod, claims, theirs, ours))
                if until_a_difference:
                    break
    return comparison


def _gist(answer):
    """Berth may preempt for a device, so it has other reasons for finding no victim."""
    if "cannot allocate all claims" not in answer.message:
        return answer
    return dataclasses.replace(answer, message=answer.message.partition(" preemption: ")[0])


def _exercised(pod, claims, answer):
    yield "pods", "judged alike"
    if answer.message:
        yield from (("failed with", each) for each in _PHRASES if each in answer.message)
        return
    yield "pods", "placed"
    specs = msgspec.json.encode([each["spec"] for each in claims]).decode()
    yield from (("placed with", each) for each in _FIELDS if f'"{each}"' in specs)
    if any(len(each["reservedFor"]) > 1 for each in answer.claims.values()):
        yield "placed with", "a shared claim"
    if "resourceClaimStatuses" in pod["status"]:
        yield "placed with", "a template"
    if EXTENDED in answer.claims:
        yield "placed with", EXTENDED


def _describe(recording, pod, claims, *answers):
    theirs, ours = (msgspec.to_builtins(each, order="deterministic") for each in answers)
    theirs, ours = _differing(theirs, ours)
    report = {
        "seed": recording.seed,
        "pod": pod["metadata"]["name"],
        "kube-scheduler": theirs,
        "Berth": ours,
        "its resources": pod["spec"]["containers"][0]["resources"],
        "its claims": {each["metadata"]["name"]: each["spec"]["devices"] for each in claims},
    }
    return yaml.safe_dump(report, sort_keys=False, default_flow_style=None, width=200)


def _differing(left, right):
    if not (isinstance(left, dict) and isinstance(right, dict)):
        return left, right
    keys = [key for key in left | right if left.get(key) != right.get(key)]
    pairs = {key: _differing(left.get(key), right.get(key)) for key in keys}
    return [{key: pair[side] for key, pair in pairs.items()} for side in (0, 1)]
