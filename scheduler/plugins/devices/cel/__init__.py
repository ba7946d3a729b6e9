"""Device selectors, which are CEL expressions, evaluated as kube-scheduler evaluates them.

The API server checks a selector's types, so this package only parses and evaluates it. Where
Kubernetes departs from the CEL specification, the package follows Kubernetes. It refuses what it
cannot evaluate in the same way.

cel-expr-python cannot do this job. It gives verdicts where Kubernetes gives errors, and a selector
that the API server accepts can keep it in native code for seconds, with no way to interrupt it.
"""

from scheduler.plugins.devices.cel.facts import Facts, Version
from scheduler.plugins.devices.cel.selectors import Selector, SelectorError, selector

__all__ = ["Facts", "Selector", "SelectorError", "Version", "selector"]
