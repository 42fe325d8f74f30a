"""What a results table is: a name, a schema, and the migrations from its earlier formats."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd
import pyarrow as pa


@dataclass(frozen=True)
class Migration:
    """From one format of a table to the next: the new columns, each with its value in the rows that were there."""

    added: Mapping[str, Any]


@dataclass(frozen=True)
class ResultTable:
    name: str
    schema: pa.Schema
    migrations: tuple[Migration, ...] = field(default=(), compare=False)

    @property
    def format_version(self) -> int:
        return 1 + len(self.migrations)

    def added_since(self, version: int) -> dict[str, Any]:
        return {name: value for step in self.migrations[version - 1 :] for name, value in step.added.items()}

    def arrow(self, rows: pd.DataFrame | pa.Table) -> pa.Table:
        return as_arrow(rows, self.schema)


def as_arrow(rows: pd.DataFrame | pa.Table, schema: pa.Schema) -> pa.Table:
    if not len(rows):
        return schema.empty_table()
    if isinstance(rows, pd.DataFrame):
        return pa.table([_column(rows[column.name], column.type) for column in schema], schema)
    return rows.select(schema.names).cast(schema)


def _column(values: pd.Series, declared: pa.DataType) -> pa.Array:
    if values.isna().all():
        return pa.nulls(len(values), declared)
    return pa.array(values, from_pandas=True).cast(declared)


def as_frame(table: pa.Table) -> pd.DataFrame:
    """Integers with nulls stay integers: 64-bit ids do not survive a float."""
    frame = table.to_pandas(date_as_object=False)
    for name in table.column_names:
        if pa.types.is_integer(table[name].type) and table[name].null_count:
            frame[name] = table[name].to_pandas(types_mapper=lambda _: pd.Int64Dtype())
    return frame


def tuples(table: pa.Table) -> list[tuple]:
    """Several times as fast as `to_pylist`, above all for dates."""
    values = [it.to_numpy().tolist() if pa.types.is_temporal(it.type) else it.to_pylist() for it in table.columns]
    return list(zip(*values, strict=True))
