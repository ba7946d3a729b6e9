"""The present surface, in the parts that are pinned in a file each."""

import io
import json
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import yaml

from scheduler.cli import main
from scheduler.config import args, loading, schema, wrappers
from scheduler.offline.diagnosis.answer import Answer
from scheduler.offline.inputs.snapshot import Snapshot
from scheduler.offline.simulation.report import Report
from scheduler.plugins import BUILT_IN, DEFAULT_PROFILE
from scheduler.sdk.testing import node, pod
from tests.support.commands import berth
from tests.support.harness import configuration
from tests.surface import running, source
from tests.surface.fields import of_examples, of_schema, of_struct
from tests.surface.listing import listing_of, members
from tests.surface.python_api import plugin_api

_CHART = source.ROOT / "charts/berth"


def commands():
    yield from _command("berth", main)
    for name, command in main.commands.items():
        yield from _command(f"berth {name}", command)
    yield from _exit_codes()
    yield from of_struct("berth explain -o json $", Answer, is_input=False)
    yield from of_struct("berth simulate -o json $", Report, is_input=False)
    for name in source.environment_variables():
        yield f"${name}", "variable"


def _command(name, command):
    arguments = [each for each in command.params if isinstance(each, click.Argument)]
    options = [each for each in command.params if each not in arguments]
    required = [f"argument {n}" for n, each in enumerate(arguments, 1) if each.required]
    yield name, f"requires {members(required + [o.opts[-1] for o in options if o.required])}"
    for number, each in enumerate(arguments, 1):
        yield f"{name} argument {number}", "values" if each.nargs < 0 else "value"
    for each in options:
        form = "flag" if each.is_flag else "values" if each.multiple else "value"
        form = members(each.type.choices) if isinstance(each.type, click.Choice) else form
        has_default = isinstance(each.default, str | int) and not each.is_flag
        for flag in (*each.opts, *each.secondary_opts):
            yield f"{name} {flag}", form + (f" = {each.default}" if has_default else "")


def _exit_codes():
    with TemporaryDirectory() as folder:
        file = Path(folder, "cluster.yaml")
        for case, flags, cpu in [
            ("when all is placed", [], 1),
            ("on bad input", [], "much"),
            ("on a bad flag", ["--no-such-flag"], 1),
            ("when pods stay pending", [], 100),
        ]:
            file.write_text(yaml.safe_dump_all([node("a"), pod("p", cpu=cpu)]))
            code = berth("simulate", "-f", file, *flags).exit_code
            yield f"berth simulate {case}", f"exits with {code}"


def configuration_fields():
    for document in (schema.KubeSchedulerConfiguration, schema.BerthConfiguration):
        yield document.__name__, document.API_VERSION
        yield from of_struct(document.__name__, document, is_input=True)
    yield "entry points", loading.ENTRY_POINT_GROUP
    others = [each for each in BUILT_IN.values() if each not in DEFAULT_PROFILE]
    (profile,) = configuration(others).settings.profiles
    for name, plugin in BUILT_IN.items():
        weight = DEFAULT_PROFILE.get(plugin)
        yield f"plugin {name}", f"on, with weight {weight}" if weight else "off"
        points = [point for point, names in profile.points.items() if name in names]
        yield f"plugin {name} stands at", members(points)
        hooks = wrappers._wrappable(plugin, profile.points)
        yield f"plugin {name} can be wrapped at", members(hooks)
        yield from of_struct(f"plugin {name} args", args._args_type(plugin), is_input=True)


def chart():
    defaults = yaml.safe_load((_CHART / "values.yaml").read_text())
    yield from of_schema(
        "values", json.loads((_CHART / "values.schema.json").read_text()), defaults
    )
    for alert in yaml.safe_load((_CHART / "files/alerts.yaml").read_text()):
        yield alert["alert"], "alert"


def stored():
    for key in source.labels_and_annotations():
        yield key, "key"
    yield from running.written_annotations()
    yield "Event reasons", members(source.event_reasons())
    for file in _CHART.glob("definitions/*.yaml"):
        spec = yaml.safe_load(file.read_text())["spec"]
        for version in spec["versions"]:
            name = f"{spec['names']['kind']} of {spec['group']}/{version['name']}"
            yield name, spec["scope"]
            yield from of_schema(f"{name} $", version["schema"]["openAPIV3Schema"])
    Snapshot(0, notes=["a note"]).write(file := io.BytesIO())
    yield from of_examples("snapshot $", [json.loads(file.getvalue())])


_WITHOUT_A_CLUSTER = {
    "plugin-api": plugin_api,
    "commands": commands,
    "configuration": configuration_fields,
    "chart": chart,
    "routes": running.routes,
    "stored": stored,
}
AREAS = (*_WITHOUT_A_CLUSTER, "metrics")


def present(area, get_sandbox):
    if area == "metrics":
        return listing_of(running.metrics(get_sandbox().kubeconfig))
    return listing_of(_WITHOUT_A_CLUSTER[area]())
