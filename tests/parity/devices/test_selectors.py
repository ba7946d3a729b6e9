"""Berth and the real kube-scheduler evaluate the same selectors on the same device."""

import os
from collections import Counter
from pathlib import Path

import pytest

from scheduler.model.errors import ApiError
from scheduler.plugins.devices.cel import Facts, Selector, SelectorError, Version
from tests.parity.devices import expressions
from tests.parity.devices.selector_oracle import ATTRIBUTES, CAPACITY, DRIVER, expand, verdicts
from tests.parity.generator.dice import Dice

SEEDS = range(int(os.environ.get("BERTH_PARITY_SCALE", "1")))
SELECTORS_PER_SEED = 600

FACTS = Facts(
    DRIVER,
    tuple(
        (name, Version(value) if kind == "version" else value)
        for name, attribute in ATTRIBUTES.items()
        for kind, value in attribute.items()
    ),
    tuple(CAPACITY.items()),
)


def ours(expression):
    try:
        return Selector(expression).matches(FACTS)
    except SelectorError as error:
        return str(error)


def is_refusal(verdict):
    return str(verdict).startswith("Berth cannot evaluate `")


def table():
    """Each expression, with its mark if it has one."""
    for line in Path(__file__).with_name("selectors.txt").read_text().splitlines():
        mark, _, rest = line.partition(" ")
        if mark in ("unsupported", "reworded"):
            yield expand(rest), mark
        elif line and mark != "#":
            yield expand(line), None


def agree(theirs, verdict, mark):
    if isinstance(theirs, ApiError):
        return False
    if mark == "reworded":
        return isinstance(theirs, str) and isinstance(verdict, str) and not is_refusal(verdict)
    return is_refusal(verdict) if mark == "unsupported" else verdict == theirs


def fail_on(differences):
    lines = [f"{each}\n  kube-scheduler: {a}\n  Berth: {ours(each)}" for each, a in differences]
    if lines:
        pytest.fail("\n".join(lines), pytrace=False)


def test_the_table(sandbox):
    marks = dict(table())
    found = verdicts(sandbox, list(marks))
    fail_on((each, a) for each, a in found.items() if not agree(a, ours(each), marks[each]))


def gist(verdict):
    """A verdict, the value that `show` put into an error, or just that there was an error."""
    is_exact = isinstance(verdict, bool) or verdict.startswith("no such key") or is_refusal(verdict)
    return verdict if is_exact and verdict != "no such key: nothing" else "error"


@pytest.mark.parametrize("seed", SEEDS)
def test_random_selectors(sandbox, seed):
    dice = Dice(seed)
    written = sorted({expand(expressions.selector(dice)) for _ in range(SELECTORS_PER_SEED)})
    found = verdicts(sandbox, written)
    found = {each: a for each, a in found.items() if not isinstance(a, ApiError)}
    fail_on((each, a) for each, a in found.items() if gist(a) != gist(ours(each)))
    counts = Counter(map(gist, found.values()))
    assert len(found) > 0.7 * SELECTORS_PER_SEED
    assert min(counts[True], counts[False], counts["error"]) > 0.05 * SELECTORS_PER_SEED
