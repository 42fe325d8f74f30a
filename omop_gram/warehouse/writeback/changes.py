"""The difference between the rows that a table should have and those of ours that it has."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any

from omop_gram.warehouse import tables
from omop_gram.warehouse.connection import Warehouse
from omop_gram.warehouse.results.declaration import tuples

OUR_NAME = "omop-gram"  # Marks our rows: as vocabulary_id in OMOP, and as sourcesystem_cd in i2b2.

Row = dict[str, Any]


@dataclass(frozen=True)
class Change:
    table: str
    key: Sequence[str]
    added: list[Row] = field(default_factory=list)
    updated: list[tuple[Row, Row]] = field(default_factory=list)  # Before and after.
    removed: list[Row] = field(default_factory=list)

    @property
    def updated_columns(self) -> list[str]:
        return sorted({name for before, after in self.updated for name in after if before[name] != after[name]})

    def __bool__(self) -> bool:
        return bool(self.added or self.updated or self.removed)


class Found:
    """A table's rows, parted into those that we wrote and all others."""

    def __init__(self, rows: Iterable[Row], is_ours: Callable[[Row], bool]) -> None:
        self.ours: list[Row] = []
        self.theirs: list[Row] = []
        for row in rows:
            (self.ours if is_ours(row) else self.theirs).append(row)


def find(warehouse: Warehouse, table: str, template: str, /, **parameters: Any) -> list[Row]:
    """Runs a template that selects all the declared columns of `rows`."""
    found = warehouse.query(template, tables.schema(table), rows=warehouse.declared(table), **parameters)
    names = found.column_names
    return [dict(zip(names, row, strict=True)) for row in tuples(found)]


def difference(warehouse: Warehouse, table: str, key: Sequence[str], wanted: Iterable[Row], found: Found) -> Change:
    """A wanted row that someone else has already written is left to them. So is a column that the table lacks."""
    key_of = itemgetter(*key)
    ours, theirs = {key_of(row): row for row in found.ours}, set(map(key_of, found.theirs))
    absent = set(tables.columns(table)) - warehouse.columns(table).keys()
    change = Change(table, key)
    for identity, row in {key_of(row): row for row in wanted}.items():
        row = {name: value for name, value in row.items() if name not in absent} if absent else row
        present = ours.pop(identity, None)
        if identity in theirs:
            continue
        if present is None:
            change.added.append(row)
        elif not row.items() <= present.items():
            change.updated.append((present, row))
    change.removed.extend(row for identity, row in ours.items() if identity not in theirs)
    return change
