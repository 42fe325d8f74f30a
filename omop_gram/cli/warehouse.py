"""Commands that fill and read the warehouse."""

from pathlib import Path
from typing import Any

import click

import omop_gram
from omop_gram.cli.common import EXISTING_FILE, Summarised, command
lazy from omop_gram.warehouse import Warehouse


@command("load", access="create")
@click.argument("paths", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option(
    "--date-order", type=click.Choice(["dmy", "mdy"]), help="How to read 01/02/2024 if a file leaves it open."
)
def load(warehouse: Warehouse, paths: tuple[Path, ...], **options: Any) -> Summarised:
    """Load OMOP, Athena or i2b2 exports: folders, zips, CSV (plain or gzipped) and Parquet."""
    return omop_gram.load(warehouse, *paths, **options)


@command("check", access="read")
def check(warehouse: Warehouse) -> Summarised:
    """Say what the warehouse has, and what each command lacks. Writes nothing."""
    return omop_gram.check(warehouse)


@command("extract")
@click.option("--only", type=click.Choice(["labs", "panels", "visits"]), help="Extract one part.")
@click.option("--dictionary", type=EXISTING_FILE, help="Names of lab codes: code,name[,specimen]. Kept for later runs.")
def extract(warehouse: Warehouse, **options: Any) -> Summarised:
    """Aggregate lab results, and list each visit's diagnoses."""
    return omop_gram.extract(warehouse, **options)


@command("build-ccs")
@click.argument("files", nargs=-1, type=click.Path(exists=True, path_type=Path))
def build_ccs(warehouse: Warehouse, files: tuple[Path, ...]) -> Summarised:
    """Place the diagnosis codes in the CCS hierarchy, from AHRQ's FILES if given."""
    return omop_gram.build_ccs(warehouse, *files)


@command("rebind")
def rebind(warehouse: Warehouse) -> Summarised:
    """Bind the results schema to its CDM again, after the CDM has moved."""
    return omop_gram.rebind(warehouse)


COMMANDS = [load, check, extract, build_ccs, rebind]
