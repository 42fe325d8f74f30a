"""Lets a command with many options list them under headings."""

from typing import Any

import click

_OTHERS = "Options"


class HeadedOption(click.Option):
    def __init__(self, *flags: Any, heading: str, **settings: Any) -> None:
        super().__init__(*flags, **settings)
        self.heading = heading


class HeadedCommand(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for option in self.get_params(ctx):
            if isinstance(option, click.Option) and (row := option.get_help_record(ctx)):
                sections.setdefault(getattr(option, "heading", _OTHERS), []).append(row)
        for heading, rows in sections.items():
            with formatter.section(heading):
                formatter.write_dl(rows)
