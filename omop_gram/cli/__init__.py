"""The command line: each command parses its options, calls one stage and prints its summary."""

import atexit
import gc
import json
import re
import sys
from itertools import dropwhile, pairwise

import click

from omop_gram.cli import job, labs, prediction, warehouse


class _Commands(click.Group):
    def invoke(self, context: click.Context) -> object:
        as_json = "--json" in context.args
        is_split = _has_split_password(context.args)
        try:
            return super().invoke(context)
        except click.UsageError as error:
            # click repeats a stray argument, which may be a DSN with its password.
            message = re.sub(r"[a-z][\w+]+:/+[^\s']+", "(a URL, which goes after --dsn)", error.format_message())
            if is_split:
                message = "The arguments are not valid. If a DSN holds a space, put it in quotes or write %20."
            if as_json:
                click.echo(json.dumps({"error": message, "exit_status": error.exit_code}))
            raise click.UsageError(message, error.ctx) from None


def _has_split_password(arguments: list[str]) -> bool:
    """At a space, the shell leaves the end of a password in an argument of its own."""
    from_login = list(dropwhile(lambda text: not re.search("://[^/]*:", text), arguments))
    return any("@" in text and "://" not in text for text in from_login) or any(
        re.search("(?i)://.*(password|pwd|token|secret)=", text) and not following.startswith("--")
        for text, following in pairwise(arguments)
    )


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="omop-gram")
def main() -> None:
    """Map lab codes to LOINC and predict heart failure, on an OMOP or i2b2 warehouse."""
    # Collecting garbage among pandas's and torch's modules, as they load and at the end, is 0.3 s of every command.
    gc.set_threshold(20_000)
    atexit.register(_skip_last_collection)


def _skip_last_collection() -> None:
    if "triton" not in sys.modules:  # Torch's optimisers import it, and it reports what is not collected as a leak.
        gc.freeze()


for command in [*warehouse.COMMANDS, *labs.COMMANDS, *prediction.COMMANDS, *job.COMMANDS]:
    main.add_command(command)
