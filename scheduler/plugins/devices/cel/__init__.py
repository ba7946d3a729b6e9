"""Evaluates device selectors, which are CEL expressions, as kube-scheduler does.

The API server checks a selector's types, so this package only parses and evaluates. Where
Kubernetes departs from the CEL specification, the package follows Kubernetes. It rejects any
expression for which it cannot guarantee the same result.

The library cel-expr-python is not used: it returns results where Kubernetes returns errors, and a
valid selector can keep it in native code for seconds, where it cannot be interrupted.
"""

from scheduler.plugins.devices.cel.facts import Facts, Version
from scheduler.plugins.devices.cel.selectors import Selector, SelectorError, selector

__all__ = ["Facts", "Selector", "SelectorError", "Version", "selector"]
