"""Defines `berth simulate`, which schedules workloads on a cluster read from files."""

from collections.abc import Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, Final

import click

from scheduler.cli import json_fields
from scheduler.cli.garbage_collection import rarely_collecting
from scheduler.cli.help_sections import CommandWithSections
from scheduler.cli.logs import log_to_stderr
from scheduler.cli.memory_cap import within_memory_cap
from scheduler.cli.options import config_option, namespace_of, output_option

if TYPE_CHECKING:
    from scheduler.engine.settings import Settings
    from scheduler.offline.admission.inventory import Inventory
    from scheduler.offline.inputs.entry import Inputs
    from scheduler.offline.simulation.report import Report

PODS_ARE_PENDING: Final = 3
IS_INCOMPLETE: Final = 4
_EXIT_CODES: Final = {
    "0": "Every pod found a node.",
    "1": "A file is wrong, or there is too little memory.",
    "2": "A flag is wrong.",
    str(PODS_ARE_PENDING): "Some pod is pending, with either configuration. Pods that were "
    "already pending in a snapshot count, and the copies of --fit do not.",
    str(IS_INCOMPLETE): "No pod is pending, but the answer is incomplete: some pods, or a kind of "
    "object that a plugin needs, were left out.",
}

_MOST_NEW_NODES: Final = 50_000


def _copies(_: click.Context, __: click.Parameter, values: Sequence[str]) -> list[tuple[str, int]]:
    copies = []
    for value in values:
        name, _equals, count = value.rpartition("=")
        if not (name and count.isdecimal() and len(count) < 20):
            raise click.BadParameter(f"{value!r} is not NODE=COUNT, such as worker-1=3")
        copies.append((name, int(count)))
    if sum(count for _name, count in copies) > _MOST_NEW_NODES:
        raise click.BadParameter(f"at most {_MOST_NEW_NODES:,} nodes can be added")
    return copies


class _TakingFiles(CommandWithSections):
    """Rewrites a bare FILE as `-f FILE`, because click would lose the order of a mix of both."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        options = (each for each in self.params if isinstance(each, click.Option))
        with_value = {flag for each in options if not each.is_flag for flag in each.opts}
        words, spelt_out = iter(args), []
        for word in words:
            if word == "--":
                spelt_out += [f"--filename={each}" for each in words]
            elif word == "-" or not word.startswith("-"):
                spelt_out.append(f"--filename={word}")
            else:
                spelt_out += [word, *islice(words, int(word in with_value))]
        return super().parse_args(ctx, spelt_out)


@click.command(
    cls=_TakingFiles,
    options_metavar="[OPTIONS] [-f] FILE...",
    sections={"Exit codes": _EXIT_CODES, "Fields of -o json": json_fields.OF_SIMULATE},
)
@click.option(
    "-f",
    "--filename",
    "files",
    type=Path,
    metavar="FILE",
    multiple=True,
    required=True,
    help="A snapshot, a file of manifests, a folder, or - for standard input. A folder's .yaml, "
    ".yml and .json files are read at any depth, in order of name. May be repeated; a later file "
    "changes the objects of an earlier one.",
)
@click.option(
    "-n",
    "--namespace",
    metavar="NAME",
    default="default",
    callback=namespace_of,
    show_default=True,
    help="The namespace for objects that do not name one.",
)
@config_option(
    help="A KubeSchedulerConfiguration v1, whose plugins are run. The default is the configuration "
    "in a kube-scheduler-simulator export, or else Berth's default profile."
)
@click.option(
    "--compare",
    type=Path,
    metavar="FILE",
    help="Run a second configuration too, and list the pods that it places differently.",
)
@click.option(
    "--add-nodes",
    metavar="NODE=COUNT",
    multiple=True,
    callback=_copies,
    help="Add uncordoned copies of a node, with its devices and its DaemonSet and static pods. May "
    "be repeated.",
)
@click.option(
    "--drain",
    metavar="NODE",
    multiple=True,
    help="Cordon a node and place its pods again, except DaemonSet and static pods. Disruption "
    "budgets are ignored. May be repeated.",
)
@click.option(
    "--reschedule",
    metavar="NAMESPACE",
    multiple=True,
    help="Place a namespace's running pods again, except DaemonSet and static pods. May be "
    "repeated.",
)
@click.option(
    "--fit",
    type=Path,
    metavar="FILE",
    help="After everything else is placed, count how many more of this pod or workload fit without "
    "preemption. Deployments, StatefulSets, Jobs and the like are counted in pods. Gangs, JobSets "
    "and other compound workloads are counted in whole copies.",
)
@click.option(
    "--call-extenders",
    is_flag=True,
    help="Send the pods to the configuration's extenders, which are otherwise left out. Extenders "
    "are never asked to bind.",
)
@click.option(
    "--seed",
    type=int,
    default=0,
    show_default=True,
    help="Breaks ties between nodes. The same files, flags and seed give the same result.",
)
@output_option
def simulate(
    files: tuple[Path, ...],
    namespace: str,
    config_file: Path | None,
    compare: Path | None,
    add_nodes: list[tuple[str, int]],
    drain: tuple[str, ...],
    reschedule: tuple[str, ...],
    fit: Path | None,
    call_extenders: bool,
    seed: int,
    output: str,
) -> None:
    """Schedule workloads on a cluster that is read from files.

    The command needs no API server. The files must include the nodes, usually as a snapshot. They
    are YAML or JSON, of at most 1 GiB each. JSON is read much faster.

    \b
    Examples:
      berth snapshot cluster.json
      berth simulate -f cluster.json -f deployment.yaml
      berth simulate -f cluster.json --add-nodes worker-1=2 --drain worker-1
      berth simulate -f cluster.json --fit deployment.yaml
      berth simulate -f cluster.json --reschedule shop --compare berth.yaml
    """
    log_to_stderr("text", "error")
    with within_memory_cap(files), rarely_collecting():
        from scheduler import config
        from scheduler.cli.progress import ProgressDisplay
        from scheduler.offline.admission.inventory import Inventory
        from scheduler.offline.inputs.entry import InputError
        from scheduler.offline.inputs.files import read_files
        from scheduler.offline.kinds import watched_by
        from scheduler.offline.simulation import changes
        from scheduler.offline.simulation.fit import Sample
        from scheduler.offline.simulation.moves import Comparison

        with ProgressDisplay() as display:
            inputs = read_files(files)
            runs = [_first_configuration(config_file, inputs)]
            runs += [(str(compare), config.load(compare).settings)] if compare else []
            inventory = Inventory(inputs, watched_by(*(each for _, each in runs)), namespace)
            if not any(key.kind == "Node" for key in inventory.objects):
                raise InputError("the files hold no Node; add a file from `berth snapshot` with -f")
            for name, count in add_nodes:
                inventory.left_out += changes.add_nodes(inventory.objects, name, count)
            changes.drain(inventory.objects, drain)
            changes.reschedule(inventory.objects, reschedule)
            sample = Sample(read_files([fit]), inventory) if fit else None
            run = partial(_run, inventory, call_extenders, seed=seed, fit=sample)
            reports = [first := run(runs[0][1], progress=display.update)]
            if compare:
                comparison = Comparison(first)
                second = run(runs[1][1], progress=display.update, on_decision=comparison.observe)
                first.compared, first.moved = second, list(comparison.moves(second))
                reports.append(second)
        _show([name for name, _ in runs], first, output)
    if any(report.pending for report in reports):
        raise SystemExit(PODS_ARE_PENDING)
    if any(each.spoils_the_answer for report in reports for each in report.left_out):
        raise SystemExit(IS_INCOMPLETE)


def _run(inventory: "Inventory", may_call: bool, settings: "Settings", **options: Any) -> "Report":
    from scheduler.offline.simulation.simulation import simulate

    if not may_call:
        return simulate(inventory, settings, **options)

    from scheduler.cli.blocking_extenders import blocking_extenders

    with blocking_extenders(settings.extenders) as extenders:
        return simulate(inventory, settings, extenders=extenders, **options)


def _first_configuration(file: Path | None, inputs: "Inputs") -> tuple[str, "Settings"]:
    from scheduler import config

    if file:
        return str(file), config.load(file).settings
    if isinstance(inputs.scheduler_config, dict):
        try:
            # A file of objects must not be able to name a URL or a key file.
            document = {**inputs.scheduler_config, "extenders": None}
            exported = config.parse(document, own={"replaceDefaultScheduler": True})
        except config.ConfigError as error:
            inputs.notes.append(f"The export's schedulerConfig was not used: {error}")
        else:
            inputs.notes.append("The export's schedulerConfig was used, without any extenders.")
            return "the export's", exported.settings
    return "default", config.load(None).settings


def _show(names: Sequence[str], first: "Report", output: str) -> None:
    import msgspec

    if output == "json":
        click.echo(msgspec.json.format(msgspec.json.encode(first)))
        return

    from rich.console import Console

    from scheduler.offline.simulation import tables

    console = Console(highlight=False, markup=False, emoji=False)
    if second := first.compared:
        console.print(*tables.render_comparison((names[0], names[1]), first, second), sep="\n")
    else:
        console.print(*tables.render(first), sep="\n")
