"""Reference tables at the end of a command's `--help`."""

from collections.abc import Mapping
from typing import Any

import click


class CommandWithSections(click.Command):
    """Prints each section as click prints the options: a heading, then terms and their meanings."""

    def __init__(self, *, sections: Mapping[str, Mapping[str, str]], **settings: Any) -> None:
        super().__init__(**settings)
        self.sections = sections

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for heading, terms in self.sections.items():
            with formatter.section(heading):
                formatter.write_dl(list(terms.items()))
