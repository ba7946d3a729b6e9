"""The look of the manual's charts."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Final

import matplotlib
from matplotlib.figure import Figure

# The background is the page's, so each colour is one that shows on white and on black.
INK: Final = "#768390"
_STYLE: Final[dict[Any, Any]] = {
    "svg.hashsalt": "berth",
    "svg.fonttype": "none",
    "font.size": 11,
} | dict.fromkeys(("text.color", "axes.edgecolor", "xtick.color", "ytick.color"), INK)


def save(draw: Callable[[], Figure], output: Path) -> None:
    """The same figure always gives the same SVG file."""
    with matplotlib.rc_context(_STYLE):
        metadata = {"Date": None, "Creator": None}
        draw().savefig(output, format="svg", transparent=True, metadata=metadata)
