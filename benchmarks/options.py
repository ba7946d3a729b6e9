"""What the benchmarks' command lines share."""

from typing import Final

import click

COUNT: Final = click.IntRange(min=1)
