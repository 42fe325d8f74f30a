"""Puts exported rows into a table, so that loading them again doubles nothing."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa

from omop_gram.errors import InputError
from omop_gram.warehouse import tables
from omop_gram.warehouse.connection import Warehouse
from omop_gram.warehouse.load.exports import ExportFile

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class LoadedTable:
    table: str
    files: int
    added: int
    replaced: int  # Stored rows that gave way to another with the same key.
    rows: int


def load_table(warehouse: Warehouse, table: str, files: Sequence[ExportFile]) -> LoadedTable:
    schema = tables.schema(table, list(dict.fromkeys(column for file in files for column in file.columns)))
    _provide_columns(warehouse, table, schema)
    target, spelled = warehouse.table(table), warehouse.columns(table)
    before = kept = warehouse.count("common/row_count", table=target)
    if not before and len(files) == 1:
        stored_names = [spelled[name] for name in schema.names]
        warehouse.db.insert(target, (batch.rename_columns(stored_names) for batch in files[0].batches(schema)))
    else:
        key = tables.key(table)
        if before and (absent := [name for name in key if name not in schema.names]):
            log.warning("Without %s, a corrected row of %s is added beside the old one.", ", ".join(absent), table)
        key = key if key and set(key) <= set(schema.names) else schema.names
        numbered = schema.append(pa.field("file_number", pa.int64()))
        with warehouse.db.staged(_numbered(files, schema), numbered) as arriving:
            merging = {"table": target, "arriving": arriving, "columns": schema, "key": key, "spelled": spelled}
            # Vocabularies from several sources overlap, and the last one wins. Patients' records must agree.
            if len(files) > 1 and table not in tables.VOCABULARY and warehouse.count("common/load/clashes", **merging):
                names = ", ".join(file.name for file in files[:4])
                raise InputError(
                    f"The files for {table} ({names}) hold different rows under the same {' and '.join(key)}. "
                    "If one corrects another, load it afterwards."
                )
            warehouse.execute("common/load/delete_replaced", **merging)
            kept = warehouse.count("common/row_count", table=target)
            warehouse.execute("common/load/insert_new", **merging)
    warehouse.execute("common/analyze", table=target)
    after = warehouse.count("common/row_count", table=target)
    return LoadedTable(table, len(files), added=after - before, replaced=before - kept, rows=after)


def _provide_columns(warehouse: Warehouse, table: str, arriving: pa.Schema) -> None:
    if warehouse.has(table):
        for column in arriving:
            if not warehouse.has(table, column.name):
                warehouse.execute("common/add_column", table=warehouse.table(table), column=column)
    else:
        warehouse.db.create_schema(warehouse.table(table).schema)
        names = list(dict.fromkeys([*arriving.names, *tables.columns(table)]))
        warehouse.db.create(warehouse.table(table), tables.schema(table, names))
    warehouse.refresh()


def _numbered(files: Sequence[ExportFile], schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    for number, file in enumerate(files):
        for batch in file.batches(schema):
            yield batch.append_column("file_number", pa.repeat(number, len(batch)))
