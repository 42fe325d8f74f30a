"""Commands that map lab codes to LOINC."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import click

import omop_gram
from omop_gram.cli import writeback
from omop_gram.cli.common import EXISTING_FILE, NEW_FILE, Summarised, command
lazy from omop_gram.warehouse import Warehouse

_codes = click.option("--codes", type=EXISTING_FILE, help="A file of codes, in place of the warehouse's lab results.")


def _ranker_options(function: Callable[..., Summarised]) -> Callable[..., Summarised]:
    for option in (
        click.option(
            "--fitted",
            type=click.Path(exists=True, file_okay=False, path_type=Path),
            help="Other weights than those that ship.",
        ),
        click.option("--reference", type=EXISTING_FILE, multiple=True, help="Another site's export-reference file."),
        click.option("--loinc", type=EXISTING_FILE, help="LOINC's own Loinc.csv."),
        _codes,
    ):
        function = option(function)
    return function


@command("map-labs", group=True)
@_ranker_options
@click.option("--candidates", type=NEW_FILE, help="Write five ranked candidates for each code.")
@click.option("--review", type=NEW_FILE, help="Write a Usagi file. Decisions already in it are kept.")
@click.option("--page", type=NEW_FILE, help="Write an HTML page on which to review.")
def map_labs(warehouse: Warehouse, **options: Any) -> Summarised:
    """Rank LOINC codes for each unmapped lab code. Changes no mapping."""
    return omop_gram.map_labs(warehouse, **options)


@command("audit")
@_ranker_options
@click.option("--out", type=NEW_FILE, help="Write the findings with their evidence.")
def audit(warehouse: Warehouse, **options: Any) -> Summarised:
    """Find existing mappings whose unit, values or name contradict their LOINC code."""
    return omop_gram.audit_labs(warehouse, **_inherited(options))


@command("group")
@_ranker_options
@click.option("--out", type=NEW_FILE, help="Write each code's group.")
@click.option("--plot", type=NEW_FILE, help="Write the pair models' precision-recall curves as SVG.")
def group(warehouse: Warehouse, **options: Any) -> Summarised:
    """Group the local codes that are the same test, and compare the pair models."""
    return omop_gram.group_labs(warehouse, **_inherited(options))


@command("export-reference")
@click.argument("out", type=NEW_FILE)
@_codes
def export_reference(warehouse: Warehouse, **options: Any) -> Summarised:
    """Write typical values by LOINC code, safe to give to another site."""
    return omop_gram.export_reference(warehouse, **_inherited(options))


def _inherited(options: dict[str, Any]) -> dict[str, Any]:
    """`map-labs --codes FILE audit` means `map-labs audit --codes FILE`."""
    above = cast(click.Context, click.get_current_context().parent).params
    return {name: value or above.get(name, value) for name, value in options.items()}


for subcommand in [audit, group, export_reference, *writeback.COMMANDS]:
    cast(click.Group, map_labs).add_command(subcommand)

COMMANDS = [map_labs]
