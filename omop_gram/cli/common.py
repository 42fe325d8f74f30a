"""What every command shares: the settings' flags, opening the warehouse, printing, and the exit status."""

import functools
import json
import logging
import traceback
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any, Literal, Protocol

import click
from click.core import ParameterSource

from omop_gram import settings
from omop_gram.cli.configured import configured_options
from omop_gram.cli.headings import HeadedCommand
from omop_gram.cli.output import log_to_stderr, print_summary
from omop_gram.cli.stopping import stopped_by_sigterm
from omop_gram.errors import InputError, OmopGramError
lazy from omop_gram.warehouse import Warehouse

log = logging.getLogger(__name__)

EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
NEW_FILE = click.Path(dir_okay=False, path_type=Path)
FOLDER = click.Path(file_okay=False, path_type=Path)

# own: opens the warehouse itself, and is given the settings' flags in its place.
type Access = settings.Access | Literal["own"]

_SETTINGS = {
    "--dsn": "The warehouse's URL.  [default: duckdb:///warehouse.duckdb]",
    "--cdm-schema": "Schema of the OMOP or i2b2 tables.  [default: the connection's]",
    "--vocabulary-schema": "Schema of the vocabulary or ontology tables.  [default: the CDM's]",
    "--results-schema": "Schema of our tables.  [default: omop_gram]",
    "--results-dsn": "Another database for our tables.",
    "--encoding": "Code page of files that are not Unicode, such as cp1251.  [default: cp1252]",
    **{f"--{kind}-prefixes": None for kind in ("icd9", "icd10", "snomed", "lab")},
}
_LOG_FORMATS = ["text", "json"]
SHARED = {setting.name for setting in fields(settings.Settings)} | {"as_json", "log_format", "verbose"}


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
            given = {key: value for key in SHARED if (value := options.pop(key))}
            shared = context.meta["shared"] = context.meta.get("shared", {}) | given
            context.meta["path"] = [*context.meta.get("path", []), name]
            if context.invoked_subcommand is None:
                context.meta["required"] = required
                context.exit(_run(function, access, dict(shared), options))

        made: click.Command = (
            click.group(name, invoke_without_command=True) if group else click.command(name, HeadedCommand)
        )(callback)
        made.params += [click.Option([flag], help=text, hidden=not text) for flag, text in _SETTINGS.items()]
        made.params += [
            click.Option(["--json", "as_json"], is_flag=True, help="Print one JSON object."),
            click.Option(["--log-format"], type=click.Choice(_LOG_FORMATS), help="Of the log on standard error."),
            click.Option(["--verbose"], is_flag=True, help="Log each statement, and the message of a fault."),
        ]
        required: list[click.Parameter] = [o for o in made.params if isinstance(o, click.Option) and o.required]
        for option in required:
            option.required = False  # The settings file may give it.
        for option in made.params:
            if isinstance(option, click.Option) and option.opts[0] not in _SETTINGS:
                option.envvar = "OMOP_GRAM_" + option.opts[0].lstrip("-").replace("-", "_").upper()
        return made

    return make


def _run(function: Callable[..., Summarised], access: Access, shared: dict[str, Any], options: dict[str, Any]) -> int:
    as_json, log_format, verbose = (shared.pop(name, None) for name in ("as_json", "log_format", "verbose"))
    log_to_stderr(verbose, log_format == "json")
    try:
        stored = settings.read_file()
        as_json, log_format = as_json or stored.get("json") is True, log_format or stored.get("log_format", "text")
        if log_format not in _LOG_FORMATS:
            raise InputError(f"In {settings.FILE}, log-format must be one of {', '.join(_LOG_FORMATS)}.")
        verbose = verbose or stored.get("verbose") is True
        log_to_stderr(verbose, log_format == "json")
        with stopped_by_sigterm():
            summary = _summary(function, access, shared, _with_stored(options))
        print_summary(summary, as_json)
        return 0
    except OmopGramError as error:
        message, status = str(error), error.exit_status
    except KeyboardInterrupt:
        message, status = "Stopped. What had been finished is kept.", 1
    except Exception as error:
        # A library's message may quote a patient's row, so it is shown only on request.
        detail = f": {error}" if verbose else ". --verbose shows its message, which may quote data."
        frames = "".join(traceback.format_tb(error.__traceback__))
        message, status = f"A fault in omop-gram:\n{frames}{type(error).__name__}{detail}", 1
    log.error("%s", message)
    if as_json:
        click.echo(json.dumps({"error": message, "exit_status": status}))
    return status


def _with_stored(options: dict[str, Any]) -> dict[str, Any]:
    context = click.get_current_context()
    stored = configured_options(context, context.meta["path"], SHARED, options.get("study"))
    unset = [name for name in stored if context.get_parameter_source(name) == ParameterSource.DEFAULT]
    if "save_model" in options:  # A flag that says to score, or to train, beats a file that says the other.
        beaten = (
            ["save_model", "keep_better", "baseline_score"]
            if options["model"]
            else ["model"] * bool(options["save_model"])
        )
        unset = [name for name in unset if name not in beaten]
    options = options | {name: stored[name] for name in unset}
    for option in context.meta["required"]:
        if options[option.name] is None:
            raise InputError(f"The option {option.opts[0]} is required.")
    return options


def _summary(
    function: Callable[..., Summarised], access: Access, flags: dict[str, Any], options: dict[str, Any]
) -> dict[str, Any]:
    if access == "own":
        return function(flags, **options).summary()
    with opened(flags, access, options) as warehouse:
        return function(warehouse, **options).summary()


def opened(flags: dict[str, Any], access: settings.Access, options: dict[str, Any]) -> Warehouse:
    return Warehouse(settings.Settings.resolve(**flags), access, options)
