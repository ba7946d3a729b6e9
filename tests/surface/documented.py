"""Which items of a listing the user docs show. Only those are promised.

The match is by name, so it errs towards pinning: a common word counts wherever it stands.
"""

import re
from functools import cache

from tests.surface.source import ROOT

_FILES = ("README.md", "docs/*.md", "examples/**/*.py")
_FOR_CONTRIBUTORS = {"architecture.md"}


@cache
def user_docs(root=ROOT):
    paths = (path for pattern in _FILES for path in root.glob(pattern))
    return tuple(path.read_text() for path in paths if path.name not in _FOR_CONTRIBUTORS)


def promised(area, present, pinned, pages=None):
    """The items of `present` to pin. A pinned one stays, even if the docs stop showing it."""
    pages = user_docs() if pages is None else pages
    return {
        item: form
        for item, form in present.items()
        if item in pinned or not _can_be_private(area, item, form) or _is_shown(item, pages)
    }


def _can_be_private(area, item, form):
    """Flags, configuration, values and metrics describe themselves, and stored data must open."""
    if form.startswith("hook "):  # found by name, whatever the docs say
        return False
    return area in ("plugin-api", "routes") or item.startswith("$")


def _is_shown(item, pages):
    """Whether one page has all the names in the item, such as a route's and its field's."""
    return any(all(name in _words(page) for name in _names(item)) for page in pages)


def _names(item):
    # Placeholders, the envelope of a list, and the listings' own words need not be in the docs.
    ignored = r"<\w+>|\{\w+\}|\.items\[|\.__\w+__$|^(GET|PUT) | (extends|unpacks)$"
    return re.findall(r"\w+", re.sub(ignored, " ", item))


@cache
def _words(page):
    return frozenset(re.findall(r"\w+", page))
