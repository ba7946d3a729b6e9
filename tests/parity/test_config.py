"""The real kube-scheduler and Berth read the same files, and must agree."""

import json
import os
import subprocess
from typing import NamedTuple

import msgspec
import pytest
import yaml

from scheduler.config import ConfigError, load, upstream
from scheduler.engine.settings import Point
from tests.config.corpus import HEADER, generated, hand_picked

UPSTREAM = set(upstream.POINTS)
# What 1.34.3 refuses and 1.37 takes. Berth must read a file with these as 1.34.3 does without.
NEWER_POINTS = ("placementGenerate", "placementScore", "podGroupPostFilter")
NEWER_ENTRIES = {
    "multiPoint": (
        *("NodeDeclaredFeatures", "GangScheduling", "DeferredPodScheduling"),
        *("TopologyPlacementGenerator", "PodGroupPodsCount"),
    ),
    "preFilter": ("NodeName", "NodeUnschedulable", "TaintToleration"),
    "score": ("DynamicResources",),
}
NEWER_ARGS = {"DynamicResources": "bindingTimeout", "VolumeBinding": "shape"}
SEEDS = range(round(60 * float(os.environ.get("BERTH_PARITY_SCALE", "1"))))


class Verdict(NamedTuple):
    refusal: str | None
    lineups: list
    """For each profile, each point's plugins with their weights."""
    completed: dict
    """The file with every default filled in."""


@pytest.fixture
def file(tmp_path):
    return tmp_path / "config.yaml"


@pytest.fixture
def kube_scheduler(sandbox, file):
    """With `--write-config-to` it builds its profiles, logs them and exits."""

    def verdict(text):
        file.write_text(text)
        completed = file.with_name("completed.yaml")
        flags = [f"--config={file}", f"--write-config-to={completed}", f"--master={sandbox.url}"]
        flags += ["--secure-port=0", "--logging-format=json", "--v=2"]
        run = subprocess.run(
            [sandbox.binary("kube-scheduler"), *flags], capture_output=True, text=True, timeout=60
        )
        log = [json.loads(line) for line in run.stderr.splitlines() if line.startswith("{")]
        if run.returncode:
            return Verdict(log[-1].get("err") or run.stderr[-500:], [], {})
        lineups = [_their_lineup(line["Plugins"]) for line in log if "Plugins" in line]
        return Verdict(None, lineups, yaml.load(completed.read_text(), yaml.CSafeLoader))

    return verdict


def _their_lineup(plugins):
    by_point = {name[0].lower() + name[1:]: each["Enabled"] or [] for name, each in plugins.items()}
    return {point: [(each["Name"], each["Weight"]) for each in by_point[point]] for point in Point}


def _our_lineup(profile):
    return {
        point: [
            (name, profile.plugins[name].weight * (point is Point.SCORE))
            for name in names
            if name in UPSTREAM
        ]
        for point, names in profile.points.items()
    }


def assert_agreement(theirs, file):
    try:
        settings, refusal = load(file).settings, None
    except ConfigError as error:
        settings, refusal = None, str(error)
    assert bool(refusal) == bool(theirs.refusal), f"{theirs.refusal=}, ours={refusal!r}"
    if refusal:
        return
    assert [_our_lineup(profile) for profile in settings.profiles] == theirs.lineups
    config = theirs.completed
    assert settings.initial_backoff == config["podInitialBackoffSeconds"]
    assert settings.max_backoff == config["podMaxBackoffSeconds"]
    for ours, profile in zip(settings.profiles, config["profiles"], strict=True):
        percentage = profile.get("percentageOfNodesToScore", config["percentageOfNodesToScore"])
        assert ours.percentage_of_nodes_to_score == percentage
        assert ours.name == profile["schedulerName"].replace("default-scheduler", "berth")


def allowing_for_newer(kube_scheduler, file, text):
    """kube-scheduler's verdict; if Berth alone takes the file, that on it less its newer parts."""
    theirs = kube_scheduler(text)
    try:
        load(file)
    except ConfigError:
        return theirs
    if theirs.refusal and (older := _less_newer(text)) != yaml.safe_load(text):
        theirs = kube_scheduler(yaml.safe_dump(older))
        file.write_text(text)
    return theirs


def _less_newer(text):
    config = yaml.safe_load(text)
    for profile in config.get("profiles") or ():
        plugins = profile.get("plugins") or {}
        for point in NEWER_POINTS:
            plugins.pop(point, None)
        for point, names in NEWER_ENTRIES.items():
            if enabled := plugins.get(point, {}).get("enabled"):
                plugins[point]["enabled"] = [each for each in enabled if each["name"] not in names]
        for entry in profile.get("pluginConfig") or ():
            if entry["name"] in NEWER_ARGS:
                entry["args"].pop(NEWER_ARGS[entry["name"]], None)
    return config


@pytest.mark.parametrize("body", list(hand_picked()))
def test_a_hand_picked_file_is_read_alike(kube_scheduler, file, body):
    assert_agreement(allowing_for_newer(kube_scheduler, file, HEADER + body), file)


@pytest.mark.parametrize(
    "profile",
    [
        *({"plugins": {point: {"enabled": [{"name": "NodePorts"}]}}} for point in NEWER_POINTS),
        *(
            {"plugins": {point: {"enabled": [{"name": name, "weight": 2}]}}}
            for point, names in NEWER_ENTRIES.items()
            for name in names
        ),
        {"pluginConfig": [{"name": "DynamicResources", "args": {"bindingTimeout": "10m"}}]},
        {"pluginConfig": [{"name": "VolumeBinding", "args": {"shape": [{"score": 10}]}}]},
    ],
    ids=json.dumps,
)
def test_on_purpose_berth_alone_takes_what_came_after_1_34(kube_scheduler, file, profile):
    text = HEADER + yaml.safe_dump({"profiles": [profile]})
    assert kube_scheduler(text).refusal
    takes_effect = ("NodeDeclaredFeatures", "GangScheduling", "bindingTimeout")
    assert bool(load(file).notes) != any(name in text for name in takes_effect)
    assert_agreement(allowing_for_newer(kube_scheduler, file, text), file)


def test_random_files_are_read_alike(kube_scheduler, file):
    accepted = 0
    for seed in SEEDS:
        theirs = allowing_for_newer(kube_scheduler, file, HEADER + generated(seed))
        try:
            assert_agreement(theirs, file)
        except AssertionError as error:
            error.add_note(f"seed {seed}:\n{file.read_text()}")
            raise
        accepted += theirs.refusal is None
    assert len(SEEDS) / 4 < accepted < len(SEEDS), "the files must be a mix of good and bad"


def test_the_default_args_are_the_same(kube_scheduler, file):
    (theirs,) = kube_scheduler(HEADER).completed["profiles"]
    (ours,) = load(file).settings.profiles
    assert len(theirs["pluginConfig"]) == 8
    for entry in theirs["pluginConfig"]:
        args = {
            key: value for key, value in entry["args"].items() if key not in ("apiVersion", "kind")
        }
        built = msgspec.json.decode(msgspec.json.encode(ours.plugins[entry["name"]].args))
        assert _within(args, built), f"{entry['name']}: {args} against {built}"


def _within(theirs, ours):
    """Berth has args of its own, and leaves a list empty to mean cpu and memory."""
    if isinstance(theirs, dict):
        return all(key in ours and _within(value, ours[key]) for key, value in theirs.items())
    cpu_and_memory = [{"name": "cpu", "weight": 1}, {"name": "memory", "weight": 1}]
    return theirs == ours or (theirs, ours) == (cpu_and_memory, [])


def test_a_file_that_kube_scheduler_wrote_is_read_alike(kube_scheduler, file):
    completed = kube_scheduler(HEADER + "profiles: [{schedulerName: copy}]").completed
    theirs = kube_scheduler(yaml.safe_dump(completed))
    assert theirs.refusal is None
    with pytest.raises(ConfigError, match="with the Lease kube-system/kube-scheduler"):
        load(file)  # on purpose: a copy must not take over the cluster
    completed["leaderElection"]["resourceName"] = "copy"
    assert_agreement(kube_scheduler(yaml.safe_dump(completed)), file)


def test_on_purpose_the_default_name_and_throttle_differ(kube_scheduler, file):
    theirs, ours = kube_scheduler(HEADER).completed, load(file)
    assert theirs["profiles"][0]["schedulerName"] == "default-scheduler"
    assert ours.settings.profiles[0].name == "berth"
    assert (theirs["clientConnection"]["qps"], ours.qps) == (50, None)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("profiles: [{schedulerName: default-scheduler}]", "replaceDefaultScheduler"),
        ("extenders: [{urlPrefix: '127.0.0.1', filterVerb: filter}]", "urlPrefix"),
        ("---\nkind: ConfigMap", "document 2"),
        (
            "profiles: [{pluginConfig: [{name: PodTopologySpread, args: {defaultingType: List, "
            "defaultConstraints: [{maxSkew: 1, topologyKey: zone, nodeTaintsPolicy: honor, "
            "whenUnsatisfiable: DoNotSchedule}]}}]}]",
            'nodeTaintsPolicy: must be one of "Honor", "Ignore"',
        ),
    ],
)
def test_on_purpose_berth_alone_refuses(kube_scheduler, file, body, message):
    assert kube_scheduler(HEADER + body).refusal is None
    with pytest.raises(ConfigError, match=message):
        load(file)


def test_with_the_opt_in_the_default_name_is_read_alike(kube_scheduler, file):
    theirs = kube_scheduler(
        HEADER + "profiles: [{schedulerName: default-scheduler}]\n---\n"
        "apiVersion: scheduler.berth/v1\nkind: BerthConfiguration\nreplaceDefaultScheduler: true"
    )
    (ours,) = load(file).settings.profiles
    assert (ours.name, [_our_lineup(ours)]) == ("default-scheduler", theirs.lineups)
