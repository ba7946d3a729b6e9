"""The results of runs, their JSON file, and their table."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import fmean
from typing import Final

import click
import msgspec

POINT: Final = 5
"""Allocation is noted each time that this percentage of the GPUs has been asked for."""
CREDIT: Final = "Trace: Alibaba's openb. Protocol: Weng et al., USENIX ATC 2023 (FGD)."


class Result(msgspec.Struct):
    scenario: str
    profile: str
    seed: int
    pods: int
    allocated: list[float] = []
    """Percent of the GPUs, at a demand of 0, `POINT`, twice that, and so on."""
    large_arrived: int = 0
    large_placed: int = 0
    """Pods of eight GPUs."""
    seconds: float = 0
    """CPU time of the whole run."""

    @property
    def key(self) -> tuple[str, str, int]:
        return self.scenario, self.profile, self.seed


def read(file: Path) -> list[Result]:
    try:
        return msgspec.json.decode(file.read_bytes(), type=list[Result])
    except FileNotFoundError:
        return []
    except (OSError, ValueError, msgspec.DecodeError) as error:
        raise click.ClickException(f"{file} is not from this benchmark: {error}") from None


def add(file: Path, result: Result) -> None:
    """Reads the file again, since another process may be doing other runs."""
    results = {each.key: each for each in [*read(file), result]}
    lines = b",\n".join(msgspec.json.encode(results[key]) for key in sorted(results))
    file.write_bytes(b"[\n" + lines + b"\n]\n")


def by_line(results: Iterable[Result]) -> dict[tuple[str, str], list[Result]]:
    """Groups the runs by scenario and profile."""
    lines = defaultdict[tuple[str, str], list[Result]](list)
    for each in results:
        lines[each.scenario, each.profile].append(each)
    return dict(lines)


def mean_curve(runs: Sequence[Result]) -> list[float]:
    return list(map(fmean, zip(*(each.allocated for each in runs), strict=True)))


def table(results: Iterable[Result]) -> str:
    """Returns the means over the seeds, in Markdown."""
    rows = [
        "| Scenario | Profile | Seeds | Allocated at 100% | At the end | 8-GPU pods placed |",
        "|---|---|---|---|---|---|",
    ]
    for (scenario, profile), runs in by_line(results).items():
        curve = mean_curve(runs)
        placed = fmean(each.large_placed for each in runs)
        arrived = fmean(each.large_arrived for each in runs)
        figures = f"{curve[100 // POINT]:.2f}% | {curve[-1]:.2f}% | {placed:.1f} of {arrived:.1f}"
        rows.append(f"| {scenario} | {profile} | {len(runs)} | {figures} |")
    return "\n".join(rows)
