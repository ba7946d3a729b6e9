"""Telling a kind that has no bearing on scheduling from a misspelling of one that has."""

from difflib import get_close_matches
from functools import lru_cache

from scheduler.offline.admission.objects import CLUSTER_WIDE, NAMESPACED
from scheduler.offline.text import printable


@lru_cache(maxsize=256)
def name_of_skipped(api_version: str, kind: str, known: frozenset[tuple[str, str]]) -> str:
    """Returns the name under which an unknown kind is counted. Raises `ValueError` for a typo."""
    same_name = sorted(each for each in known if each[1].lower() == kind.lower())
    is_real = kind in NAMESPACED or kind in CLUSTER_WIDE  # though no plugin watches it
    siblings = [] if is_real else sorted(name for version, name in known if version == api_version)
    alike = [(api_version, each) for each in get_close_matches(kind, siblings, cutoff=0.85)]
    may_be_custom = "." in api_version
    if (meant := same_name or alike) and not may_be_custom:
        raise ValueError("write `apiVersion: {}` and `kind: {}`".format(*meant[0]))
    return printable(f"{kind} ({api_version})" if same_name else kind)
