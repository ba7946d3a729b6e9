"""Estimates how much of a node's GPUs will stay unused, if pods keep coming in a known mix."""

from collections import Counter
from collections.abc import Mapping
from operator import attrgetter
from typing import Final, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scheduler.sdk import Amounts

Floats = NDArray[np.float64]

STEPS: Final = 200
"""A card is measured in this many steps. Sizes are rounded down, so an exact fit still fits."""

# These constants were tuned on Alibaba's openb trace, with other seeds than the benchmark's.
_CARD_ENDS: Final = 0.01
"""The odds that a card gets no further pod, relative to the arrival of a pod with a share."""
_NODE_ENDS: Final = 0.15
"""The odds that a node gets no further pod, relative to a pod that lacks CPU or memory there."""
_LARGE_PODS: Final = 0.1
"""The weight of the free GPUs on a node that has no room for a multi-GPU pod."""
_OPENING: Final = 0.035
_OPENING_PER_GPU: Final = 0.002
"""The cost of a node's first GPU pod, since a later pod may need the whole node."""
_FULLEST: Final = 0.0002
"""The weight of the GPUs that a pod leaves free on its node. This term breaks near ties."""
_SCARCITY: Final = 0.8
"""The weight of taking a GPU that other pods depend on."""

_LARGE_SHAPES: Final = 8
_MOST_GPUS: Final = 8
_ROWS_PER_GPU: Final = 20
_COLUMNS_PER_GPU: Final = 16
_COLUMNS: Final = 2 * _MOST_GPUS * _COLUMNS_PER_GPU
"""The tables of stranded GPUs cover up to twice the CPU or memory that the GPUs need on average."""


class Shape(NamedTuple):
    cpu: int
    memory: int
    cards: int
    size: int
    """The steps that the pod takes of each card."""

    @property
    def gpus(self) -> float:
        return self.cards * self.size / STEPS


class FreeGpus(NamedTuple):
    """Some nodes' free GPUs. Each array has two rows: without the pod, and with it."""

    amount: Floats
    whole: Floats
    """The cards that no pod uses."""
    in_remainders: Floats
    """The part of `amount` that is expected to stay unused on shared cards."""
    cards: Amounts
    """The number of cards, free or not. This array has only one row."""


class Waste:
    """The expected waste in GPUs, for a mix that gives the number of pods of each shape."""

    def __init__(self, mix: Mapping[Shape, int]) -> None:
        small = {shape: pods for shape, pods in mix.items() if shape.cards == 1}
        self.of_card = _remainders(mix)
        """The expected waste on a card, indexed by its free steps."""
        self._stranding = _Stranding(small)
        demand = {shape: pods * shape.gpus for shape, pods in mix.items()}
        large = sorted(mix.keys() - small.keys(), key=lambda shape: (-demand[shape], shape))
        del large[_LARGE_SHAPES:]
        self._large = np.array(large, dtype=np.float64).reshape(-1, 4).T[..., None, None]
        self._large_shares = np.array([demand[each] for each in large]) / sum(demand.values())

    def rise(self, gpus: FreeGpus, resources: Floats, scarcity: Floats) -> Floats:
        """Returns what the pod adds to each node's waste.

        `resources` are the free CPU and the free memory, each in two rows like those of `gpus`.
        """
        stranded = self._stranding.of(gpus.amount - gpus.in_remainders, resources)
        opened = (gpus.whole < gpus.cards) * (_OPENING + _OPENING_PER_GPU * gpus.amount)
        waste = gpus.in_remainders + stranded + opened
        if len(self._large_shares):
            (cpu, memory), (their_cpu, their_memory, their_cards, _) = resources, self._large
            lacks = (cpu < their_cpu) | (memory < their_memory) | (gpus.whole < their_cards)
            waste += _LARGE_PODS * gpus.amount * np.einsum("s,srn->rn", self._large_shares, lacks)
        left = gpus.amount[1]
        price = _SCARCITY * scarcity + _FULLEST * left
        rise: Floats = waste[1] - waste[0] + price * (gpus.amount[0] - left)
        return rise

    def rise_on_cards(self, left: Amounts, sizes: Amounts) -> Floats:
        """Returns a request's cost on each card. In a tie, the fuller card costs less."""
        rise = self.of_card[np.maximum(left - sizes, 0)] - self.of_card[left]
        ranks: Floats = rise + left * (_FULLEST / STEPS)
        return ranks


def _remainders(mix: Mapping[Shape, int]) -> Floats:
    """Returns the expected unused part of a card, by its free steps, as random shares fill it."""
    odds = np.zeros(STEPS + 1)
    for shape, pods in mix.items():
        odds[shape.size] += pods * (shape.size < STEPS)
    odds /= max(odds.sum(), 1)
    fitting, waste = odds.cumsum(), np.zeros(STEPS + 1)
    for left in range(1, STEPS):
        later = odds[left:0:-1] @ waste[:left]
        waste[left] = (_CARD_ENDS * left / STEPS + later) / (_CARD_ENDS + fitting[left])
    return waste


class _Stranding:
    """The GPUs that stay free for lack of CPU or of memory, when random pods fill a node."""

    def __init__(self, mix: Mapping[Shape, int]) -> None:
        gpus = sum(pods * shape.gpus for shape, pods in mix.items())
        scales, tables = [], []
        for resource in attrgetter("cpu"), attrgetter("memory"):
            asked = sum(pods * resource(shape) for shape, pods in mix.items())
            scales.append(scale := _COLUMNS_PER_GPU * gpus / asked if asked else 0)
            moves = Counter[tuple[int, int]]()
            for shape, pods in mix.items() if asked else ():
                rows = max(round(shape.gpus * _ROWS_PER_GPU), 1)
                moves[rows, int(resource(shape) * scale)] += pods
            tables.append(_stranded(moves))
        self._scales, self._tables = np.array(scales)[:, None, None], np.array(tables)

    def of(self, gpus: Floats, resources: Floats) -> Floats:
        """Returns the stranded GPUs. A node beyond the tables' size counts as several nodes."""
        parts = np.maximum(gpus / _MOST_GPUS, 1)
        rows = (gpus / parts * _ROWS_PER_GPU + 0.5).astype(np.int64)
        columns = np.minimum(resources / parts * self._scales + 0.5, _COLUMNS - 1).astype(np.int64)
        by_cpu, by_memory = self._tables[0][rows, columns[0]], self._tables[1][rows, columns[1]]
        stranded: Floats = np.maximum(by_cpu, by_memory) * parts
        return stranded


def _stranded(moves: Counter[tuple[int, int]]) -> Floats:
    """Returns the expected stranded GPUs by free GPUs (rows) and free CPU or memory (columns).

    `moves` counts the pods by how many rows and columns each of them uses up.
    """
    table = np.zeros((_MOST_GPUS * _ROWS_PER_GPU + 1, _COLUMNS))
    if not moves:
        return table
    rows, columns = np.array(list(moves)).T
    left = np.arange(_COLUMNS) - columns[:, None]
    odds = np.array(list(moves.values()))[:, None] / moves.total() * (left >= 0)
    goes_on = odds.sum(axis=0)
    ends = _NODE_ENDS * (1 - goes_on)
    cells = left.clip(min=0) - rows[:, None] * _COLUMNS
    for row in range(1, len(table)):
        # A pod that uses all remaining GPUs is clipped to cell 0, where nothing is stranded.
        later = (odds * table.take(cells + row * _COLUMNS, mode="clip")).sum(axis=0)
        table[row] = (later + ends * row / _ROWS_PER_GPU) / (goes_on + ends)
    return table
