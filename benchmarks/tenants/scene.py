"""What is played on the engine: a cluster, what tenants do to it, and what must come of that."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from scheduler.sandbox.api import Object
from scheduler.sdk import Plugin


class Size(NamedTuple):
    pods: int
    """Also the number of all else that a tenant can create: gangs, volumes, deletions."""
    per_pod: int
    """The terms, keys or volumes of one pod."""
    nodes: int


@dataclass(frozen=True)
class Stage:
    """One step of a scene. It lasts for `seconds`, and then until `bound` and `pending` hold."""

    add: Sequence[Object] = ()
    """All at once."""
    delete: Sequence[Object] = ()
    """One by one, so that the scheduler cannot merge its reactions."""
    seconds: float = 2
    bound: Sequence[Object] = ()
    pending: Sequence[Object] = ()
    in_reservations: Sequence[Object] = ()


@dataclass(frozen=True)
class Scene:
    standing: Sequence[Object]
    """The nodes and what runs on them, which are loaded before the measurement."""
    stages: Sequence[Stage]
    evictions: range = range(1)
    """The numbers of victims that are right."""
    victims_return: bool = False
    """Whether a controller replaces each victim."""
    plugins: Sequence[type[Plugin]] = ()
    """Plugins to enable beside the default ones."""
