"""Loads OMOP, Athena and i2b2 exports into the warehouse."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from omop_gram.encoding import code_page
from omop_gram.progress import bar
from omop_gram.warehouse import Warehouse
from omop_gram.warehouse.load.exports import find_tables
from omop_gram.warehouse.load.loading import load_table


@dataclass(frozen=True)
class Loaded:
    tables: pd.DataFrame
    skipped: list[str]

    def summary(self) -> dict[str, Any]:
        return {"tables": self.tables, "skipped_files": self.skipped}


def load(warehouse: Warehouse, *paths: str | Path, date_order: Literal["dmy", "mdy"] | None = None) -> Loaded:
    """Loads every table found under `paths`, or nothing if any of it fails. A row replaces one with the same key.

    Args:
        paths: Folders, zips or files, named for their tables.
        date_order: Whether the day or the month comes first, where a file's dates do not show it.

    Example:
        load(warehouse, "exports", "athena.zip").tables
    """
    day_first = None if date_order is None else date_order == "dmy"
    by_table, skipped = find_tables(map(Path, paths), day_first, code_page(warehouse.settings.encoding))
    loaded = []
    with warehouse.results.run("load"), bar("Loading", len(by_table)) as advance:
        try:
            with warehouse.db.roomy(), warehouse.db.transaction():
                for table, files in sorted(by_table.items()):
                    loaded.append(load_table(warehouse, table, files))
                    advance()
        finally:
            warehouse.refresh()
    return Loaded(pd.DataFrame(loaded), skipped)
