"""Renders sql/. Whatever a template prints becomes a literal or a quoted name, so users' text stays text."""

import datetime
import math
import numbers
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
import pyarrow as pa
from markupsafe import Markup

from omop_gram.errors import InputError

# Rendered SQL, which another template prints as it is. Join pieces in templates: Markup's `+` escapes for HTML.
Sql = Markup

_BESIDE_PACKAGE = Path(__file__).parents[2]
FOLDER = next(folder for name in ("omop_gram_sql", "sql") if (folder := _BESIDE_PACKAGE / name).is_dir())

TEMPORARY_PREFIX = "omop_gram_"

_TYPES = {
    pa.bool_(): "BOOLEAN",
    pa.int32(): "INTEGER",
    pa.int64(): "BIGINT",
    pa.float32(): "REAL",
    pa.float64(): "DOUBLE PRECISION",
    pa.string(): "VARCHAR",
    pa.date32(): "DATE",
    pa.timestamp("us"): "TIMESTAMP",
}


@dataclass(frozen=True)
class TableName:
    """`schema` is the schema's name, after its catalog's where there is one; it is empty for a temporary table."""

    schema: tuple[str, ...]
    name: str

    def __str__(self) -> str:
        return ".".join((*self.schema, self.name))


def quoted(*parts: str) -> Sql:
    """A column's name, or a dotted name. In templates it is the filter `name`."""
    return Sql(".".join('"' + _without_nul(part).replace('"', '""') + '"' for part in parts))


def sql_type(arrow_type: pa.DataType) -> str:
    if pa.types.is_list(arrow_type):
        return sql_type(arrow_type.value_type) + "[]"
    return _TYPES[arrow_type]


def as_sql(value: Any) -> Sql:
    match value:
        case Sql():
            return value
        case jinja2.Undefined():
            return Sql(str(value))  # Raises, naming the variable.
        case None:
            return Sql("NULL")
        case TableName():
            return quoted(*value.schema, value.name)
        case pa.DataType():
            return Sql(sql_type(value))
        case str():
            return Sql("'" + _without_nul(value).replace("'", "''") + "'")
        case bool():
            return Sql("TRUE" if value else "FALSE")
        case numbers.Integral():
            return Sql(int(value))
        case float():
            return Sql(repr(float(value)) if math.isfinite(value) else "NULL")
        case datetime.datetime():
            return Sql(f"CAST('{value.isoformat(' ')}' AS TIMESTAMP)")
        case datetime.date():
            return Sql(f"CAST('{value.isoformat()}' AS DATE)")
        case Collection():
            return Sql(", ").join(map(as_sql, value)) or Sql("NULL")  # `IN (NULL)` matches nothing.
    raise TypeError(f"A {type(value).__name__} has no SQL form.")


def _without_nul(text: str) -> str:
    if "\0" in text:
        raise InputError("A name or code holds a NUL character, which databases cannot store.")
    return text


@cache
def environment(engine: str) -> jinja2.Environment:
    """Where sql/ENGINE/X.sql exists, it stands in for sql/common/X.sql. So no template is told the engine's name."""
    stand_ins = jinja2.PrefixLoader({"common": jinja2.FileSystemLoader(FOLDER / engine)})
    templates = jinja2.Environment(
        loader=jinja2.ChoiceLoader([stand_ins, jinja2.FileSystemLoader(FOLDER)]),
        undefined=jinja2.StrictUndefined,
        autoescape=True,  # Only marks macros' output as SQL: `as_sql` has already made every value safe.
        finalize=as_sql,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    templates.filters |= {"name": quoted, "names": lambda columns: Sql(", ").join(map(quoted, columns))}
    return templates


def render(template: str, engine: str, /, **parameters: Any) -> Sql:
    return Sql(environment(engine).get_template(f"{template}.sql").render(parameters))
