"""Reads Alibaba's openb trace, and draws a run's pods from it as FGD's protocol does."""

import csv
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from random import Random
from typing import Final, NamedTuple, TypeVar

import click

T = TypeVar("T")

WHOLE: Final = 1000
"""GPUs are counted in thousandths."""


class Machine(NamedTuple):
    name: str
    millicores: int
    mebibytes: int
    cards: int
    model: str


class Task(NamedTuple):
    millicores: int
    mebibytes: int
    cards: int
    share: int
    """Thousandths of each card."""
    models: tuple[str, ...]
    """Empty if any will do."""

    @property
    def demand(self) -> int:
        return self.cards * self.share


def read_machines(folder: Path) -> list[Machine]:
    def machine(row: Mapping[str, str]) -> Machine:
        return Machine(row["sn"], *_numbers(row, "cpu_milli", "memory_mib", "gpu"), row["model"])

    return _read(folder / "openb_node_list_gpu_node.csv", machine)


def read_tasks(folder: Path, name: str) -> list[Task]:
    def task(row: Mapping[str, str]) -> Task:
        models = tuple(sorted(set(filter(None, (row.get("gpu_spec") or "").split("|")))))
        amounts = _numbers(row, "cpu_milli", "memory_mib", "num_gpu")
        return Task(*amounts, int(row["gpu_milli"]), models)

    return _read(folder / f"openb_pod_list_{name}.csv", task)


def arrivals(tasks: Sequence[Task], most: int, random: Random) -> list[Task]:
    """Shuffles the tasks, and adds random copies or drops some until they ask for `most`."""
    if not any(each.demand for each in tasks):
        raise click.ClickException("no pod of the list asks for a GPU")
    drawn = random.sample(tasks, len(tasks))
    demand = sum(each.demand for each in drawn)
    while demand <= most:
        drawn.append(random.choice(tasks))
        demand += drawn[-1].demand
    while demand > most:
        demand -= drawn.pop().demand
    return drawn


def _numbers(row: Mapping[str, str], cpu: str, memory: str, gpus: str) -> tuple[int, int, int]:
    return int(row[cpu]), int(row[memory]), int(row[gpus])


def _read(file: Path, parse: Callable[[Mapping[str, str]], T]) -> list[T]:
    try:
        with file.open(newline="", encoding="utf-8-sig") as lines:
            rows = list(map(parse, csv.DictReader(lines)))
    except (OSError, csv.Error, KeyError, TypeError, ValueError) as error:
        raise click.ClickException(f"{file} is not a list of the openb trace: {error!r}") from None
    if not rows:
        raise click.ClickException(f"{file} has no rows")
    return rows
