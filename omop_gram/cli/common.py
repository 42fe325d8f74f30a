"""What every command shares: the settings' flags, opening the warehouse, printing, and the exit status."""

import functools
import json
import logging
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any, Literal, Protocol

import click

from omop_gram import settings
from omop_gram.cli.output import log_to_stderr, print_summary
from omop_gram.errors import OmopGramError

log = logging.getLogger(__name__)

EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
NEW_FILE = click.Path(dir_okay=False, path_type=Path)

# results: writes only our tables. cdm: also writes the warehouse's. create: may also make a new database file.
Access = Literal["results", "cdm", "create"]

_SETTINGS = {
    "--dsn": "The warehouse's URL.  [default: duckdb:///warehouse.duckdb]",
    "--cdm-schema": "Schema of the OMOP or i2b2 tables.  [default: the connection's]",
    "--vocabulary-schema": "Schema of the vocabulary or ontology tables.  [default: the CDM's]",
    "--results-schema": "Schema of our tables.  [default: omop_gram]",
    "--results-dsn": "Another database for our tables.",
    **{f"--{kind}-prefixes": None for kind in ("icd9", "icd10", "snomed", "lab")},
}
_SHARED = {setting.name for setting in fields(settings.Settings)} | {"as_json", "verbose"}


class Summarised(Protocol):
    def summary(self) -> dict[str, Any]: ...


def command(
    name: str, *, access: Access = "results", group: bool = False
) -> Callable[[Callable[..., Summarised]], click.Command]:
    """Makes a command of `function(warehouse, **its_own_options)`, which returns a stage's result.

    A group runs its function only when no subcommand follows.
    """

    def make(function: Callable[..., Summarised]) -> click.Command:
        @functools.wraps(function)
        def callback(**options: Any) -> None:
            context = click.get_current_context()
            given = {key: value for key in _SHARED if (value := options.pop(key))}
            shared = context.meta["shared"] = context.meta.get("shared", {}) | given
            if context.invoked_subcommand is None:
                context.exit(_run(functools.partial(function, **options), access, dict(shared)))

        made: click.Command = (click.group(name, invoke_without_command=True) if group else click.command(name))(
            callback
        )
        made.params += [click.Option([flag], help=text, hidden=not text) for flag, text in _SETTINGS.items()]
        made.params += [
            click.Option(["--json", "as_json"], is_flag=True, envvar="OMOP_GRAM_JSON", help="Print one JSON object."),
            click.Option(["--verbose"], is_flag=True, help="Log each statement, and the traceback of a fault."),
        ]
        return made

    return make


def _run(stage: Callable[..., Summarised], access: Access, shared: dict[str, Any]) -> int:
    as_json, verbose = shared.pop("as_json", False), shared.pop("verbose", False)
    log_to_stderr(verbose)
    try:
        from omop_gram.warehouse import Warehouse

        as_json = as_json or settings.read_file().get("json", False)
        chosen = settings.Settings.resolve(**shared)
        with Warehouse(chosen, writes_cdm=access != "results", create=access == "create") as warehouse:
            print_summary(stage(warehouse).summary(), as_json)
    except OmopGramError as error:
        log.error("%s", error)
        if as_json:
            click.echo(json.dumps({"error": str(error), "exit_status": error.exit_status}))
        return error.exit_status
    return 0
