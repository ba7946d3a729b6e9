"""Defines `berth check`, which validates a configuration and prints its plugins."""

import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from rich.console import Console

    from scheduler.config import Configuration
    from scheduler.engine.settings import ProfileSettings, Settings

_INDENT = " " * 15


@click.command()
@click.argument("file", type=click.Path(path_type=Path, readable=False))
def check(file: Path) -> None:
    """Check a configuration file, and show what it runs.

    FILE is a KubeSchedulerConfiguration v1, saved ConfigMaps that hold one, or the chart's Helm
    values. Use `-` for standard input. No cluster is needed. The plugins that the file names are
    imported, so check only files that you trust.

    The output lists each profile's plugins in order with their score weights, the plugins that slow
    scheduling down, and the settings that have no effect. Helm values are read as for a release
    named `berth`, and only those that configure the scheduler or the shadow are checked. Use
    `helm lint` for the others.

    The exit code is 1 if the file is not valid.
    """
    from rich.console import Console

    from scheduler.config import load_all

    configurations = load_all(Path("/dev/stdin") if str(file) == "-" else file)
    console = Console(highlight=False, markup=False, emoji=False, soft_wrap=True)
    for label, configuration in configurations.items():
        if label:
            console.print(f"In {label}:\n", style="bold")
        _print(configuration, console)
    console.print(f"{click.format_filename(file)} is valid.", style="green")


def _print(configuration: "Configuration", console: "Console") -> None:
    from rich.text import Text

    from scheduler.offline.terminal import note

    width = max(console.width - len(_INDENT), 40)
    if transformers := [each.type.name for each in configuration.settings.transformers]:
        console.print(
            Text.assemble(("Global transformers: ", "bold"), ", ".join(transformers), "\n")
        )
    for profile in configuration.settings.profiles:
        name = profile.name.encode("unicode_escape").decode()  # shows what would be invisible
        console.print(f"Profile {name}", style="bold")
        for point, names in _rows(profile):
            listing = f"\n{_INDENT}".join(textwrap.wrap(", ".join(names), width))
            label = f"  {point}".ljust(len(_INDENT))
            console.print(Text.assemble((label, "cyan"), listing or ("none", "dim")))
        for heading, causes in _slowdowns(configuration.settings, profile):
            console.print(f"  {heading}:", style="yellow")
            console.print("\n".join(f"    {cause}" for cause in causes))
        console.print()
    for text in configuration.notes:
        console.print(note(text))


def _slowdowns(settings: "Settings", profile: "ProfileSettings") -> list[tuple[str, list[str]]]:
    from scheduler.engine.framework.shortcuts import Shortcuts

    shortcuts = Shortcuts(profile, {each.type.name: each.type for each in settings.transformers})
    sampling, no_reuse = [*shortcuts.causes_of_sampling()], [*shortcuts.obstacles_to_reuse()]
    for extender in settings.extenders:
        no_reuse.append(f"the extender {extender.name} is configured")
        if extender.verbs.keys() & {"filter", "prioritize"}:
            sampling.append(f"the extender {extender.name} is asked about nodes")
    slowdowns = [
        ("Results are not reused for identical pods, because", no_reuse),
        ("Only a sample of a large cluster is scored, because", sampling),
    ]
    if profile.percentage_of_nodes_to_score == 100:
        del slowdowns[-1]
    return [(heading, causes) for heading, causes in slowdowns if causes]


def _rows(profile: "ProfileSettings") -> Iterator[tuple[str, Sequence[str]]]:
    for point, names in profile.points.items():
        if point == "score":
            yield point, [f"{name}={profile.plugins[name].weight}" for name in names]
        else:
            yield point, names
    placed = {name for names in profile.points.values() for name in names}
    if others := [name for name in profile.plugins if name not in placed]:
        yield "other hooks", others
