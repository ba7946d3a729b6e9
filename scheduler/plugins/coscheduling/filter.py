"""The filter, which keeps a gang inside its domain."""

from collections.abc import Mapping, Set
from typing import NamedTuple

import numpy as np

from scheduler.sdk import Code, Hold, Mask, Nodes, Rejected, Rejections

Domain = Mapping[str, str | None]
"""Node labels and their values. None stands for a value that no node has."""


class FilterState(NamedTuple):
    domain: Domain
    node_name: str = ""
    """If set, the only node that the pod may take."""
    borrowed: Hold | None = None
    """Another gang's hold, which the plan would replace."""
    within: frozenset[str] | None = None
    """If set, the only nodes that the pod may take: those of its gang's vacancies."""

    @property
    def node_names(self) -> Set[str] | None:
        return {self.node_name} if self.node_name else self.within

    def rejections(self, nodes: Nodes) -> Rejections:
        if not self.domain:
            return {}
        return {Rejected(self._outside(), Code.UNRESOLVABLE): ~self.inside(nodes)}

    def inside(self, nodes: Nodes) -> Mask:
        inside = np.ones(len(nodes), dtype=np.bool_)
        for key, value in self.domain.items():
            inside &= nodes.label(key).isin([] if value is None else [value])
        return inside

    def _outside(self) -> str:
        if unknown := [key for key, value in self.domain.items() if value is None]:
            return f"node(s) didn't have the gang's topology label {unknown[0]}"
        where = ",".join(f"{key}={value}" for key, value in self.domain.items())
        return f"node(s) were outside the gang's domain {where}"
