"""Fills `lab_aggregate`, `lab_panel` and `visit_code` from the warehouse."""

import logging
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from omop_gram.job import extraction
from omop_gram.job.extraction import Part
from omop_gram.warehouse import Results, ResultTable, Warehouse
from omop_gram.warehouse.extract.lab_results import LabResults
from omop_gram.warehouse.results.tables.extraction import (
    LAB_AGGREGATE,
    LAB_PANEL,
    ROW_COUNT,
    VISIT_CODE,
)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Extracted:
    """The tables can be large, so each is read when first used, while the warehouse is open."""

    table_rows: dict[str, int]
    row_counts: pd.DataFrame  # Every row of the source, kept or left out, under a reason.
    results: Results = field(repr=False)

    @cached_property
    def lab_aggregate(self) -> pd.DataFrame:
        return self._sorted(LAB_AGGREGATE, 3)

    @cached_property
    def lab_panel(self) -> pd.DataFrame:
        return self._sorted(LAB_PANEL, 6)

    @cached_property
    def visit_code(self) -> pd.DataFrame:
        return self._sorted(VISIT_CODE, 6)

    def _sorted(self, table: ResultTable, key_length: int) -> pd.DataFrame:
        return self.results.read(table).sort_values(table.schema.names[:key_length], ignore_index=True)

    def summary(self) -> dict[str, Any]:
        return {"tables": self.table_rows, "source_rows": self.row_counts}


def extract(warehouse: Warehouse, *, only: Part | None = None, dictionary: str | Path | None = None) -> Extracted:
    """Aggregates the lab results and reads the diagnoses, as far as the warehouse has tables for them.

    Args:
        only: One part: "labs", "panels" or "visits".
        dictionary: A file with each lab code's `code`, `name` and perhaps `specimen`. It is kept for later runs.

    Example:
        extract(warehouse, only="labs").lab_aggregate
    """
    parts = [only] if only else extraction.available_parts(warehouse)
    for part in ("labs", "visits"):
        if not only and (lacks := warehouse.layout.lacks(part)):
            log.warning("No %s are extracted: the warehouse lacks %s.", part, " and ".join(lacks))
    results = warehouse.results
    with results.run("extract"):
        extraction.store_dictionary(warehouse, dictionary)
        if {"labs", "panels"} & set(parts):
            labs = LabResults(warehouse)
            aggregate = extraction.extract_labs(labs, force="labs" in parts)
            if "panels" in parts:
                extraction.extract_panels(labs, aggregate)
        if "visits" in parts:
            extraction.extract_visits(warehouse, force=True)
    written = [table for part in parts for table in extraction.OUTPUTS[part]]
    sizes = {table.name: results.db.count("common/row_count", table=results.name(table)) for table in written}
    counts, order = results.read(ROW_COUNT, part=parts), ["part", "kept", "n_rows", "reason"]
    return Extracted(sizes, counts.sort_values(order, ascending=[True, False, False, True], ignore_index=True), results)
