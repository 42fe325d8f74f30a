"""The command line: each command parses its options, calls one stage and prints its summary."""

import click

from omop_gram.cli import job, labs, prediction, warehouse


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="omop-gram")
def main() -> None:
    """Map lab codes to LOINC and predict heart failure, on an OMOP or i2b2 warehouse."""


for command in [*warehouse.COMMANDS, *labs.COMMANDS, *prediction.COMMANDS, *job.COMMANDS]:
    main.add_command(command)
