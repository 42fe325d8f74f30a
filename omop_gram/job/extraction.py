"""Fills the extracted tables, and keeps them up to date for the stages that read them."""

from contextlib import ExitStack
from pathlib import Path
from typing import Literal

import pandas as pd

from omop_gram.errors import InputError
from omop_gram.job import source_sizes
from omop_gram.progress import step
from omop_gram.warehouse import Results, ResultTable, Run, Warehouse
from omop_gram.warehouse.extract.diagnoses import Diagnoses
from omop_gram.warehouse.extract.lab_names import described, read_dictionary
from omop_gram.warehouse.extract.lab_results import LabResults
from omop_gram.warehouse.results import freshness
from omop_gram.warehouse.results.tables.extraction import (
    CODE_ANCESTOR,
    CODE_COVERAGE,
    LAB_AGGREGATE,
    LAB_DICTIONARY,
    LAB_PANEL,
    PATIENT,
    PATIENT_PERIOD,
    ROW_COUNT,
    VISIT_CODE,
)

Part = Literal["labs", "panels", "visits"]
OUTPUTS = {"labs": [LAB_AGGREGATE], "panels": [LAB_PANEL], "visits": [VISIT_CODE, PATIENT, PATIENT_PERIOD]}


def store_dictionary(warehouse: Warehouse, path: str | Path | None) -> None:
    if path:
        warehouse.results.write(LAB_DICTIONARY, read_dictionary(path, warehouse.settings.encoding), replacing={})


def ensure_labs(warehouse: Warehouse) -> tuple[LabResults, pd.DataFrame]:
    """Brings `lab_aggregate` up to date, if it is not."""

    def ensure() -> tuple[LabResults, pd.DataFrame]:
        source = LabResults(warehouse)
        return source, extract_labs(source, force=False)

    with warehouse.results.run("extract"):
        return warehouse.results.once("labs", ensure)


def ensure_panels(warehouse: Warehouse) -> None:
    """Brings both `lab_aggregate` and `lab_panel` up to date."""
    with warehouse.results.run("extract"):
        source, aggregate = ensure_labs(warehouse)
        if not freshness.is_fresh(warehouse.results, "panels", source.fingerprint, LAB_PANEL):
            extract_panels(source, aggregate)


def ensure_visits(warehouse: Warehouse) -> None:
    with warehouse.results.run("extract"):
        warehouse.results.once("visits", lambda: extract_visits(warehouse, force=False))


def available_parts(warehouse: Warehouse) -> list[Part]:
    for_labs, for_visits = warehouse.layout.lacks("labs"), warehouse.layout.lacks("visits")
    if for_labs and for_visits:
        raise InputError(
            f"There is nothing to extract: {warehouse.db.location} lacks {', '.join(for_labs + for_visits)}. "
            "Check --dsn and --cdm-schema, or run `omop-gram check`."
        )
    return ["visits"] if for_labs else ["labs", "panels"] if for_visits else ["labs", "panels", "visits"]


def extract_labs(source: LabResults, *, force: bool) -> pd.DataFrame:
    """Names and mappings are cheap, and can change while the results do not, so they are always looked up."""
    warehouse, results = source.warehouse, source.warehouse.results
    with results.run("extract") as run:
        is_fresh = not force and freshness.is_fresh(results, "labs", source.fingerprint, LAB_AGGREGATE)
        if is_fresh:
            labs = results.read(LAB_AGGREGATE)
        else:
            with step("Aggregating lab results"):
                labs, counts = source.aggregate()
            source_sizes.before_extracting(warehouse, "labs")
            run.replace(ROW_COUNT, counts.assign(part="labs"), part="labs")
            freshness.record(run, "labs", source.fingerprint)
        named = described(warehouse, labs, source.names, results.read(LAB_DICTIONARY))
        if not (is_fresh and LAB_AGGREGATE.arrow(named).equals(LAB_AGGREGATE.arrow(labs))):
            run.replace(LAB_AGGREGATE, named)
    return named


def extract_panels(source: LabResults, labs: pd.DataFrame) -> None:
    with source.warehouse.results.run("extract") as run, step("Counting tests drawn together"):
        run.replace(LAB_PANEL, source.panels(labs))
        freshness.record(run, "panels", source.fingerprint)


def extract_visits(warehouse: Warehouse, *, force: bool) -> None:
    results = warehouse.results
    read = source_sizes.tables_of(warehouse, "visits") + source_sizes.tables_of(warehouse, "terminology")
    with ExitStack() as staging:
        with warehouse.db.transaction(snapshot=True, reading=[*map(warehouse.table, filter(warehouse.has, read))]):
            source = Diagnoses(warehouse)
            source_sizes.before_extracting(warehouse, "visits", {source_sizes.READABLE_DIAGNOSES: source.n_readable})
            fingerprint = source.fingerprint  # Taken first, so that a change during extraction shows next time.
            if not force and freshness.is_fresh(results, "visits", fingerprint, *OUTPUTS["visits"]):
                return
            staging.enter_context(step("Extracting diagnoses"))
            visits = staging.enter_context(source.staged())
        with results.run("extract") as run:
            run.replace(VISIT_CODE, visits.visit_code)
            run.replace(PATIENT, visits.patient)
            run.replace(PATIENT_PERIOD, visits.patient_period)
            run.replace(ROW_COUNT, visits.row_counts.assign(part="visits"), part="visits")
            freshness.record(run, "visits", fingerprint)
            if not visits.row_counts.kept.any():
                _empty(results, run, "hierarchy", CODE_ANCESTOR, CODE_COVERAGE)


def forget_visits(warehouse: Warehouse) -> None:
    """For when the tables that diagnoses were read from are gone for good."""
    results = warehouse.results
    with results.run("extract") as run:
        run.replace(ROW_COUNT, ROW_COUNT.schema.empty_table(), part="visits")
        _empty(results, run, "visits", *OUTPUTS["visits"])
        _empty(results, run, "hierarchy", CODE_ANCESTOR, CODE_COVERAGE)


def _empty(results: Results, run: Run, stage: str, *tables: ResultTable) -> None:
    if results.exists(tables[0]):
        for table in tables:
            run.replace(table, table.schema.empty_table())
        freshness.record(run, stage, "of no diagnoses")
