"""Summaries on standard output, logs on standard error."""

import json
import logging
import math
from datetime import UTC, datetime
from typing import Any

import click

lazy from omop_gram.progress import console


class _StderrHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        label, style = {logging.WARNING: ("Note: ", "yellow"), logging.ERROR: ("Error: ", "red")}.get(
            record.levelno, ("", "dim")
        )
        console.print(label + self.format(record), style=style, markup=False, highlight=False, soft_wrap=True)


class _JsonHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        entry = {"time": time, "level": record.levelname.lower(), "logger": record.name, "message": record.getMessage()}
        click.echo(json.dumps(entry), err=True)


def log_to_stderr(verbose: bool, as_json: bool) -> None:
    logger = logging.getLogger("omop_gram")
    logger.handlers = [_JsonHandler() if as_json else _StderrHandler()]
    logger.setLevel(logging.DEBUG if verbose else logging.INFO)


def print_summary(summary: dict[str, Any], as_json: bool) -> None:
    """Values may be numbers, text, lists, dictionaries and data frames; a list of dictionaries prints as a table."""
    plain = _plain(summary)
    click.echo(json.dumps(plain) if as_json else "\n".join(_lines(plain)))


def _plain(value: Any) -> Any:
    if hasattr(value, "columns"):
        value = value.to_dict("records")
    elif hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value if value is None or isinstance(value, int | float | str) else str(value)


def _lines(summary: dict[str, Any]) -> list[str]:
    lines = []
    for key, value in summary.items():
        label = key.replace("_", " ")
        if value is None or value in ([], {}):
            continue
        if isinstance(value, dict):
            lines += [f"{label}:", *(f"  {line}" for line in _lines(value))]
        elif isinstance(value, list):
            items = _table(value) if isinstance(value[0], dict) else map(_cell, value)
            lines += [f"{label}:", *(f"  {line}" for line in items)]
        else:
            lines.append(f"{label}: {_cell(value)}")
    return lines


def _table(rows: list[dict[str, Any]]) -> list[str]:
    columns = []
    for key in rows[0]:
        cells = [key.replace("_", " "), *(_cell(row.get(key)) for row in rows)]
        align = str.rjust if any(type(row.get(key)) in (int, float) for row in rows) else str.ljust
        width = max(map(len, cells))
        columns.append([align(cell, width) for cell in cells])
    return ["  ".join(line).rstrip() for line in zip(*columns, strict=True)]


def _cell(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.3f}"
    if isinstance(value, list):
        return ", ".join(map(_cell, value))
    # A code's name must not steer the terminal.
    return "" if value is None else "".join(c if c.isprintable() else " " for c in str(value))
