"""Faults to plant in a plugin's hooks, to show that a comparison can fail."""

import numpy as np

from scheduler.sdk import Rejected


def lets_one_node_through(filter_nodes):
    def sabotaged(self, cycle, nodes):
        rejections = filter_nodes(self, cycle, nodes) or {}
        rejected = np.flatnonzero(sum(rejections.values()))
        spared = np.isin(np.arange(len(nodes)), rejected[:1])
        return {reason: mask & ~spared for reason, mask in rejections.items()}

    return sabotaged


def rejects_one_node_too_many(filter_nodes):
    def sabotaged(self, cycle, nodes):
        extra = {Rejected("node(s) were unlucky"): np.arange(len(nodes)) == 0}
        return {**(filter_nodes(self, cycle, nodes) or {}), **extra}

    return sabotaged


def says_nothing(post_filter):
    return lambda *_: None
