"""Commands about the job as a whole: the demo, the report and the scheduled run."""

import logging
import time
from typing import Any

import click
from click.core import ParameterSource

import omop_gram
from omop_gram.cli.common import FOLDER, NEW_FILE, SHARED, Summarised, command, opened
from omop_gram.cli.configured import configured_options, configured_studies
from omop_gram.errors import InputError, UnreachableError
from omop_gram.settings import RUN_STAGES, read_file
lazy from omop_gram.warehouse import Warehouse

log = logging.getLogger(__name__)

_SECTIONS = ("extract", "map_labs", "predict_hf", "report")


@command("demo", access="own")
@click.option("--folder", type=FOLDER, default="omop-gram-demo", show_default=True, help="Where its files go.")
@click.option("--patients", type=click.IntRange(1000, 1_000_000), default=6000, show_default=True)
@click.option("--seed", type=click.IntRange(0), default=0, help="Another seed gives another hospital.")
def demo(flags: dict[str, Any], **options: Any) -> Summarised:
    """Generate a synthetic warehouse and run everything on it. Only the --dsn flag sends it elsewhere."""
    return omop_gram.run_demo(**options, **flags)


@command("report")
@click.option("--out", type=NEW_FILE, help="[default: omop-gram-report.html]")
def report(warehouse: Warehouse, **options: Any) -> Summarised:
    """Write one self-contained HTML page about the lab codes and each study."""
    return omop_gram.write_report(warehouse, **options)


@command("run", access="own")
@click.option("--stages", type=click.Choice(RUN_STAGES), multiple=True, help="Repeatable.  [default: all that apply]")
@click.option("--model", type=FOLDER, help="The folder of the study hf's model.  [default: model]")
@click.option("--retrain/--no-retrain", default=False, help="Train anew. A model that tests worse is not kept.")
@click.option("--keep-runs", type=click.IntRange(1), help="Afterwards, prune all but this many runs.")
@click.option("--accept-shrinkage", is_flag=True, help="Go on, this once, although a source has lost many rows.")
@click.option("--retries", type=click.IntRange(0, 10), default=2, show_default=True, help="After a lost connection.")
def run(flags: dict[str, Any], retries: int, **options: Any) -> Summarised:
    """The scheduled job. Each stage and each [study.NAME] takes its options from its section of omop-gram.toml."""
    context = click.get_current_context()
    if options["accept_shrinkage"] and context.get_parameter_source("accept_shrinkage") != ParameterSource.COMMANDLINE:
        raise InputError(
            "accept-shrinkage is for one run, so only the flag --accept-shrinkage gives it. "
            "Remove it from omop-gram.toml or the environment, where it would let every half-loaded table through."
        )
    options |= {name: configured_options(context, [name], SHARED) for name in _SECTIONS}
    names = [*configured_studies(), *["hf"] * ("predict_hf" in read_file())]
    options["studies"] = {name: configured_options(context, ["predict"], SHARED, name) for name in names}

    def attempt() -> Summarised:
        with opened(flags, "cdm", options) as warehouse:
            return omop_gram.run(warehouse, **options)

    for pause in (2**number for number in range(1, retries + 1)):
        try:
            return attempt()
        except UnreachableError as error:
            log.warning("%s Trying again in %d s.", error, pause)
            time.sleep(pause)
    return attempt()


@command("prune")
@click.option("--keep-runs", type=click.IntRange(1), required=True, help="Of each command.")
def prune(warehouse: Warehouse, keep_runs: int) -> Summarised:
    """Delete old runs' predictions and records. Mapping decisions are never deleted."""
    return omop_gram.prune(warehouse, keep_runs)


COMMANDS = [demo, report, run, prune]
