"""Applies 50,000 mappings to a vocabulary of ten million concepts, beside a script that goes row by row."""

import argparse
import json
import logging
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

import pandas as pd

import omop_gram
from omop_gram.db import Database, Sql
from omop_gram.files import write_csv
from omop_gram.warehouse import Warehouse, tables

LOINC_CONCEPTS, BASELINE_ROWS = 100_000, 500
_SENDERS = ("_execute", "_batches", "_insert")
ALWAYS = "DATE '1970-01-01', DATE '2099-12-31', NULL"
# With the CDM's own key and indexes on the columns that write-back looks at.
VOCABULARY = f"""
INSERT INTO concept
SELECT n, 'Concept ' || n, 'Measurement', CASE WHEN n <= {LOINC_CONCEPTS} THEN 'LOINC' ELSE 'Other' END,
    'Lab Test', 'S', n || '-0', {ALWAYS} FROM generate_series(1, {{concepts}}) AS numbers (n);
INSERT INTO concept_relationship SELECT concept_id, concept_id, 'Maps to', {ALWAYS} FROM concept;
CREATE UNIQUE INDEX by_id ON concept (concept_id);
CREATE INDEX by_first ON concept_relationship (concept_id_1);
CREATE INDEX by_second ON concept_relationship (concept_id_2);
ANALYZE
"""
ONE_MAPPING = [
    "SELECT standard_concept FROM concept WHERE concept_id = {target}",
    "SELECT 1 FROM concept WHERE concept_id = {id}",
    f"INSERT INTO concept VALUES ({{id}}, 'Test', 'Measurement', 'Site', 'Undefined', NULL, 'T{{id}}', {ALWAYS})",
    f"INSERT INTO concept_relationship VALUES ({{id}}, {{target}}, 'Maps to', {ALWAYS}), "
    f"({{target}}, {{id}}, 'Mapped from', {ALWAYS})",
    f"INSERT INTO source_to_concept_map VALUES ('T{{id}}', {{id}}, 'Site', 'Test', {{target}}, 'LOINC', {ALWAYS})",
]


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks writeback", description=__doc__)
    parser.add_argument("--dsn", help="An empty database, which is left full.  [default: a temporary DuckDB file]")
    parser.add_argument("--concepts", type=int, default=10_000_000)
    parser.add_argument("--mappings", type=int, nargs="+", default=[5_000, 50_000])
    options = parser.parse_args(arguments)
    logging.getLogger("omop_gram").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as folder, omop_gram.connect(options.dsn or f"duckdb:///{folder}/w.duckdb") as w:
        for table in ("vocabulary", "concept", "concept_relationship", "source_to_concept_map", "measurement"):
            w.db.create(w.table(table), tables.schema(table))
        w.db.execute(Sql(VOCABULARY.format(concepts=options.concepts)))
        # The first apply also makes the ledger's tables.
        omop_gram.apply_mappings(w, _review(Path(folder), 1))
        row_by_row = _seconds_a_row(w.db)
        for n_mappings in options.mappings:
            figures = _measured(w, _review(Path(folder), n_mappings))
            baseline = {"row_by_row_seconds_extrapolated": round(row_by_row * n_mappings, 1)}
            case = {"engine": w.db.engine, "concepts": options.concepts, "mappings": n_mappings}
            print(json.dumps(case | figures | baseline), flush=True)


def _measured(warehouse: Warehouse, file: Path) -> dict[str, object]:
    return {
        "apply": _timed(warehouse.db, lambda: omop_gram.apply_mappings(warehouse, file)),
        "idle_replay": _timed(warehouse.db, lambda: omop_gram.replay_mappings(warehouse)),
        "undo": _timed(warehouse.db, lambda: omop_gram.undo_mappings(warehouse)),
    }


def _review(folder: Path, n_mappings: int) -> Path:
    numbers = pd.Series(range(n_mappings))
    codes = f"{n_mappings}_" + numbers.astype(str)
    rows = {"sourceCode": codes, "sourceName": "Test " + codes, "mappingStatus": "APPROVED"}
    write_csv(pd.DataFrame(rows).assign(conceptId=numbers * 7 % LOINC_CONCEPTS + 1), folder / "review.csv")
    return folder / "review.csv"


def _seconds_a_row(db: Database) -> float:
    start = time.perf_counter()
    with db.transaction():
        for n in range(1, BASELINE_ROWS + 1):
            for statement in ONE_MAPPING:
                db.execute(Sql(statement.format(id=2_000_000_000 + n, target=n)))
    return (time.perf_counter() - start) / BASELINE_ROWS


def _timed(db: Database, work: Callable[[], object]) -> dict[str, float]:
    """`statements` counts what the adapter sends: queries, commands and batches of rows."""
    with ExitStack() as stack:
        spies = [stack.enter_context(patch.object(db, name, wraps=getattr(db, name))) for name in _SENDERS]
        start, cpu_start = time.perf_counter(), time.process_time()
        work()
        seconds, cpu_seconds = time.perf_counter() - start, time.process_time() - cpu_start
    statements = sum(spy.call_count for spy in spies)
    return {"seconds": round(seconds, 3), "client_cpu_seconds": round(cpu_seconds, 3), "statements": statements}
