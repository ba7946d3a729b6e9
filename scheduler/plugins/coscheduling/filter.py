"""The filter that keeps a gang's members inside their topology domain."""

from collections.abc import Mapping, Set
from typing import NamedTuple

import numpy as np

from scheduler.sdk import Code, Hold, Mask, Nodes, Rejected, Rejections

Domain = Mapping[str, str | None]
"""A topology domain, such as a rack, as node labels. A value of None matches no node."""


class FilterState(NamedTuple):
    """Limits the nodes on which one member may be placed."""

    domain: Domain
    node_name: str = ""
    """If set, the only node that the pod may take."""
    borrowed: Hold | None = None
    """Another gang's hold, whose room the member may use because the plan would replace it."""
    within: frozenset[str] | None = None
    """If set, the only nodes that the pod may take, such as the nodes of its gang's vacancies."""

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
