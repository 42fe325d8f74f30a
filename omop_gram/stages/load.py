"""Loads OMOP, Athena and i2b2 exports into the warehouse."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from omop_gram.encoding import code_page
from omop_gram.errors import InputError
from omop_gram.progress import bar
from omop_gram.warehouse import Warehouse
from omop_gram.warehouse.load.exports import ExportFile, find_exports, is_marker
from omop_gram.warehouse.load.loading import load_table

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Loaded:
    tables: pd.DataFrame
    skipped: list[str]

    def summary(self) -> dict[str, Any]:
        return {"tables": self.tables, "skipped_files": self.skipped}


def load(warehouse: Warehouse, *paths: str | Path, date_order: Literal["dmy", "mdy"] | None = None) -> Loaded:
    """Loads every table found under `paths`, or nothing if any of it fails. A row replaces one with the same key."""
    by_table: dict[str, list[ExportFile]] = {}
    skipped = []
    day_first, encoding = None if date_order is None else date_order == "dmy", code_page(warehouse.settings.encoding)
    given = list(dict.fromkeys(map(Path, paths)))
    for path in [path for path in given if not is_marker(path)] or given:
        files = list(find_exports(path, day_first, encoding))
        if not any(file.table for file in files):
            raise InputError(
                f"{path} holds no OMOP, Athena or i2b2 table. Files are named for their table, such as person.csv, "
                "CONCEPT.csv.gz, measurement_2.csv or observation_fact/part-0.parquet."
            )
        for file in files:
            if file.table:
                by_table.setdefault(file.table, []).append(file)
            else:
                skipped.append(file.name)
                if file.is_data and not file.name.lower().endswith(".txt"):
                    log.warning("%s is skipped: it is named for no table.", file.name)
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
