"""The subcommands of `map-labs` that write to the warehouse."""

from pathlib import Path
from typing import Any

import click

import omop_gram
from omop_gram.cli.common import EXISTING_FILE, NEW_FILE, Summarised, command
lazy from omop_gram.warehouse import Warehouse

dry_run = click.option("--dry-run", is_flag=True, help="Print the difference, and change nothing.")
script = click.option("--sql", type=NEW_FILE, help="Leave the changes to a script, for someone else to run.")


@command("apply", access="cdm")
@click.argument("file", type=EXISTING_FILE)
@dry_run
@script
@click.option("--accept-confident", is_flag=True, help="Also write confident proposals that nobody has checked.")
@click.option("--backfill", is_flag=True, help="Also fill the concept of measurements that have no valid LOINC.")
@click.option("--skip-invalid", is_flag=True, help="Apply the valid rows, and list the others in a file.")
@click.option("--rejects", type=NEW_FILE, help="Where to list the invalid rows.  [default: NAME.rejects.csv]")
@click.option("--first-id", type=int, help="Number new local concepts from here.  [default: 2100000001]")
@click.option(
    "--source-vocabulary-id",
    help="File the codes under this id in source_to_concept_map.  [default: as before, at first omop-gram]",
)
def apply(warehouse: Warehouse, file: Path, **options: Any) -> Summarised:
    """Write a Usagi file's APPROVED rows to the warehouse, all or none."""
    return omop_gram.apply_mappings(warehouse, file, **options)


@command("undo", access="cdm")
@click.argument("run_id", type=int, required=False)
@dry_run
@script
def undo(warehouse: Warehouse, run_id: int | None, **options: Any) -> Summarised:
    """Take back an apply or a backfill: by default the last that changed something."""
    return omop_gram.undo_mappings(warehouse, run_id, **options)


@command("replay", access="cdm")
@dry_run
@script
@click.option("--review", type=NEW_FILE, help="Write the mappings that are on hold to this Usagi file.")
def replay(warehouse: Warehouse, **options: Any) -> Summarised:
    """Restore the mappings after a vocabulary reload, following replaced targets."""
    return omop_gram.replay_mappings(warehouse, **options)


@command("backfill", access="cdm")
@dry_run
@script
def backfill(warehouse: Warehouse, **options: Any) -> Summarised:
    """Write the approved concepts into the measurements that have no valid LOINC."""
    return omop_gram.backfill_mappings(warehouse, **options)


COMMANDS = [apply, undo, replay, backfill]
