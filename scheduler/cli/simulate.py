"""`berth simulate`."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Final

import click

from scheduler.cli.garbage_collection import rarely_collecting
from scheduler.cli.logs import log_to_stderr
from scheduler.cli.options import config_option, output_option

if TYPE_CHECKING:
    from scheduler.engine.settings import Settings
    from scheduler.offline.admission.inventory import Inventory
    from scheduler.offline.inputs.entry import Entry, Inputs
    from scheduler.offline.simulation.report import Report
    from scheduler.offline.simulation.simulation import Progress

PODS_ARE_PENDING: Final = 3
"""The exit code. 1 is for bad input, and 2 for bad flags."""

_MOST_NEW_NODES: Final = 50_000
_SECONDS_BEFORE_PROGRESS: Final = 1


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


class _TakingFiles(click.Command):
    """A bare FILE means `-f FILE`. As an argument it would lose its place among the others."""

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


@click.command(cls=_TakingFiles, options_metavar="[OPTIONS] [-f] FILE...")
@click.option(
    "-f",
    "--filename",
    "files",
    type=Path,
    metavar="FILE",
    multiple=True,
    required=True,
    help="A snapshot, manifests, a folder, or - for standard input. May be repeated; a later "
    "file changes the objects of an earlier one.",
)
@config_option(help="A KubeSchedulerConfiguration v1. Without one, the default profile.")
@click.option(
    "--compare", type=Path, metavar="FILE", help="A second configuration, to show beside the first."
)
@click.option(
    "--add-nodes",
    metavar="NODE=COUNT",
    multiple=True,
    callback=_copies,
    help="Add copies of a node. May be repeated.",
)
@click.option(
    "--drain",
    metavar="NODE",
    multiple=True,
    help="Cordon a node, and place its pods again. May be repeated.",
)
@click.option(
    "--fit", type=Path, metavar="FILE", help="Count how many more of this pod or workload fit."
)
@click.option(
    "--call-extenders",
    is_flag=True,
    help="Send the pods to the configuration's extenders. They are never asked to bind.",
)
@click.option("--seed", type=int, default=0, show_default=True, help="Decides among equal nodes.")
@output_option
def simulate(
    files: tuple[Path, ...],
    config_file: Path | None,
    compare: Path | None,
    add_nodes: list[tuple[str, int]],
    drain: tuple[str, ...],
    fit: Path | None,
    call_extenders: bool,
    seed: int,
    output: str,
) -> None:
    """Schedule workloads on a cluster that is read from files.

    The files hold the nodes too, most often as a snapshot. The exit code is 0 if every pod finds a
    node, and 3 if some stay pending.

    \b
    Examples:
      berth snapshot cluster.json
      berth simulate -f cluster.json -f deployment.yaml
      berth simulate -f cluster.json --drain worker-1
    """
    from scheduler import config
    from scheduler.offline.admission.inventory import Inventory
    from scheduler.offline.inputs.entry import InputError
    from scheduler.offline.inputs.files import read_files
    from scheduler.offline.kinds import watched_by
    from scheduler.offline.simulation import changes

    log_to_stderr("text", "error")
    with rarely_collecting():
        inputs = read_files(files)
        runs = [_first_configuration(config_file, inputs)]
        runs += [(str(compare), config.load(compare).settings)] if compare else []
        sample = _only_workload(fit) if fit else None
        inventory = Inventory(inputs, watched_by(*(settings for _, settings in runs)))
        if not any(key.kind == "Node" for key in inventory.objects):
            raise InputError("the files hold no Node; add a file from `berth snapshot` with -f")
        for name, count in add_nodes:
            changes.add_nodes(inventory.objects, name, count)
        changes.drain(inventory.objects, drain)
        reports = [_run(inventory, settings, seed, sample, call_extenders) for _, settings in runs]
        _show([name for name, _ in runs], reports, output)
    if any(report.pending for report in reports):
        raise SystemExit(PODS_ARE_PENDING)


def _run(
    inventory: "Inventory", settings: "Settings", seed: int, fit: "Entry | None", may_call: bool
) -> "Report":
    from scheduler.offline.simulation.simulation import simulate

    with ExitStack() as stack:
        extenders = None
        if may_call:
            from scheduler.cli.blocking_extenders import blocking_extenders

            extenders = stack.enter_context(blocking_extenders(settings.extenders))
        progress = stack.enter_context(_progress_bar())
        return simulate(
            inventory, settings, seed=seed, fit=fit, extenders=extenders, progress=progress
        )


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


def _only_workload(file: Path) -> "Entry":
    from scheduler.offline.admission.workloads import WORKLOADS
    from scheduler.offline.inputs.entry import InputError
    from scheduler.offline.inputs.files import read_files

    kinds = {"Pod", *(kind for _, kind in WORKLOADS)}
    found = [each for each in read_files([file]).entries if each.manifest["kind"] in kinds]
    if len(found) != 1:
        raise InputError(str(file), f"--fit needs one pod or workload, but it has {len(found)}")
    return found[0]


def _show(names: Sequence[str], reports: Sequence["Report"], output: str) -> None:
    import msgspec

    first, second = reports[0], reports[1] if len(reports) > 1 else None
    if output == "json":
        first.compared = second
        click.echo(msgspec.json.format(msgspec.json.encode(first)))
        return

    from rich.console import Console

    from scheduler.offline.simulation import tables

    console = Console(highlight=False, markup=False, emoji=False)
    if second:
        console.print(*tables.render_comparison((names[0], names[1]), first, second), sep="\n")
    else:
        console.print(*tables.render(first), sep="\n")


@contextmanager
def _progress_bar() -> Iterator["Progress"]:
    """Shows a progress bar on a terminal, once a run has taken a second."""
    import time

    from rich import progress
    from rich.console import Console

    console = Console(stderr=True)
    columns = progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeRemainingColumn()
    bar = progress.Progress("Scheduling", *columns, console=console, transient=True)
    task, shown_at = bar.add_task(""), time.monotonic() + _SECONDS_BEFORE_PROGRESS

    def update(tried: int, total: int) -> None:
        if console.is_terminal and time.monotonic() >= shown_at:
            bar.update(task, completed=tried, total=total)
            bar.start()

    try:
        yield update
    finally:
        if bar.live.is_started:
            bar.stop()
