"""Builds the web page's data. Pods' annotations are left out, since they may hold a manifest.

overview, pending   the lists
nodes, pods         the heat map, and one node or pod in detail
search, references  a pod by its name, and by its kind and UID
explanation         what `berth explain` would say
plugins             what the services of the built-in plugins add
status              how stale the data is
"""

from typing import Any

Json = dict[str, Any]
