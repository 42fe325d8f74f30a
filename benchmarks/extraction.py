"""Lab extraction beside the textbook query and a bare scan, on generated results. Times are wall-clock seconds."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import duckdb
import psycopg

import omop_gram
from benchmarks import lab_data
from omop_gram.warehouse.results.tables.extraction import LAB_AGGREGATE

# For each case: the engine, its rows and codes, and the shapes of the data.
CASES: dict[str, tuple[str, int, int, tuple[str, ...]]] = {
    "duckdb": ("duckdb", 50_000_000, 2000, ("usual",)),
    "postgresql": ("postgresql", 10_000_000, 2000, ("usual",)),
    "postgresql-numeric": ("postgresql-numeric", 10_000_000, 2000, ("usual",)),
    "postgresql-c": ("postgresql-c", 10_000_000, 2000, ("usual",)),
    "spark": ("spark", 50_000_000, 2000, ("usual",)),
    "scaling": ("duckdb", 50_000_000, 2000, lab_data.SHAPES),
    "hospital": ("parquet", 591_000_000, 170_000, ("usual",)),
}
BARE_SCAN = """
SELECT MAX(measurement_source_value), MAX(unit_source_value), SUM(value_as_number), SUM(person_id),
       SUM(visit_occurrence_id), COUNT(operator_concept_id), SUM(range_low + range_high), MAX(measurement_datetime)
FROM measurement
"""

Query = Callable[[str], Any]


@contextmanager
def on_duckdb(files: Path, kind: str = "TABLE") -> Iterator[tuple[str, Query]]:
    path = files.with_suffix(".duckdb")

    def query(sql: str) -> Any:
        with closing(duckdb.connect(path)) as connection:
            return connection.sql(sql).to_arrow_table()

    with closing(duckdb.connect(path)) as connection:
        connection.execute(f"CREATE {kind} measurement AS FROM '{files}/*.parquet'")
    yield f"duckdb:///{path}", query


@contextmanager
def on_postgresql(files: Path, number: str = "FLOAT", locale: str = "C.UTF-8") -> Iterator[tuple[str, Query]]:
    """A server with its default settings. `load` stores numbers as floats, and OHDSI's own DDL as NUMERIC."""
    from tests.postgres import Server

    numbers = ", ".join(f"{name} {number}" for name in ("value_as_number", "range_low", "range_high"))
    with Server(locale=locale) as server, psycopg.connect(server.dsn(), autocommit=True) as connection:
        connection.execute(f"CREATE TABLE measurement ({numbers})".encode())
        with omop_gram.connect(server.dsn()) as warehouse:
            omop_gram.load(warehouse, files)
        connection.execute("VACUUM ANALYZE measurement")
        connection.execute("CHECKPOINT")
        yield server.dsn(), lambda sql: connection.execute(sql.encode()).fetchall()


@contextmanager
def on_spark(files: Path) -> Iterator[tuple[str, Query]]:
    """The local session that the commands start, for both sides. Its start is in neither's time."""
    from pyspark.sql import SparkSession

    dsn = f"spark:///{files.parent / 'spark'}"
    with omop_gram.connect(dsn):
        session = SparkSession.active()
        session.sql(f"CREATE TABLE measurement USING parquet LOCATION '{files}'")
        yield dsn, lambda sql: session.sql(_for_spark(sql)).toArrow()
    session.stop()


def _for_spark(sql: str) -> str:
    """Spark's forms of the textbook's array of percentiles and its ordered arrays."""
    for column in ("bin", "n"):
        ordered = f"TRANSFORM(SORT_ARRAY(COLLECT_LIST(NAMED_STRUCT('bin', bin, 'n', n))), b -> b.{column})"
        sql = sql.replace(f"ARRAY_AGG({column} ORDER BY bin)", ordered)
    sql = sql.replace("PERCENTILE_CONT(ARRAY[", "PERCENTILE(value, ARRAY(")
    sql = sql.replace("]) WITHIN GROUP (ORDER BY value)", "))")
    return sql.replace("DOUBLE PRECISION", "DOUBLE")


ENGINES: dict[str, Callable[[Path], Any]] = {
    "duckdb": on_duckdb,
    "parquet": lambda files: on_duckdb(files, "VIEW"),
    "postgresql": on_postgresql,
    "postgresql-numeric": lambda files: on_postgresql(files, "NUMERIC"),
    "postgresql-c": lambda files: on_postgresql(files, locale="C"),
    "spark": on_spark,
}


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = work()
    return round(time.perf_counter() - start, 2), result


def extract(dsn: str, part: Any) -> float | None:
    """The whole command, from Python's start. Returns its peak memory in GB."""
    if dsn.startswith("spark:"):
        with omop_gram.connect(dsn) as warehouse:
            omop_gram.extract(warehouse, only=part)
        return None
    command = [sys.executable, "-m", "omop_gram", "extract", "--only", part, "--dsn", dsn]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"extract --only {part} failed.")
    return round(usage.ru_maxrss * 1024 / 1e9, 2)


def measure(engine: str, rows: int, codes: int, shape: str, *, with_textbook: bool) -> dict[str, Any]:
    figures: dict[str, Any] = {"engine": engine, "rows": rows, "codes": codes, "shape": shape}
    with tempfile.TemporaryDirectory(prefix="omop-gram-") as folder:
        lab_data.write(files := Path(folder, "measurement"), rows, codes, shape)
        with ENGINES[engine](files) as (dsn, query):
            query(BARE_SCAN)  # Warms the caches for all that follow.
            figures["scan_seconds"], _ = timed(lambda: query(BARE_SCAN))
            figures["seconds"], figures["peak_gb"] = timed(lambda: extract(dsn, "labs"))
            figures["panels_seconds"], figures["panels_peak_gb"] = timed(lambda: extract(dsn, "panels"))
            if with_textbook:
                sql = (Path(__file__).parent / "baselines/lab_aggregates.sql").read_text("utf-8")
                figures["textbook_seconds"], textbook = timed(lambda: query(sql))
                figures["times_as_fast"] = round(figures["textbook_seconds"] / figures["seconds"], 2)
                figures["same_counts"] = _same_counts(dsn, textbook)
    return figures


def _same_counts(dsn: str, textbook: Any) -> bool:
    """Of results, patients and visits, for each code and unit."""
    rows = textbook if isinstance(textbook, list) else zip(*textbook.select(range(5)).to_pydict().values(), strict=True)
    with omop_gram.connect(dsn) as warehouse:
        ours = warehouse.results.read(LAB_AGGREGATE).query("n_results > 0")
    counts = ours[["code", "unit", "n_results", "n_patients", "n_visits"]].itertuples(index=False, name=None)
    return set(counts) == {row[:5] for row in rows}


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks extraction", description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"{', '.join(CASES)}  [default: the first five]")
    parser.add_argument("--rows", type=lambda text: int(float(text)), help="such as 5e6")
    parser.add_argument("--codes", type=int)
    parser.add_argument("--shape", choices=lab_data.SHAPES)
    chosen = parser.parse_args(arguments)
    if unknown := set(chosen.cases) - CASES.keys():
        parser.error(f"there is no case {min(unknown)}")
    for case in chosen.cases or list(CASES)[:5]:
        engine, rows, codes, shapes = CASES[case]
        rows, codes = chosen.rows or rows, chosen.codes or codes
        for shape in [chosen.shape] if chosen.shape else shapes:
            figures = measure(engine, rows, codes, shape, with_textbook=case != "hospital")
            if case == "scaling":
                tenth = measure(engine, rows // 10, codes, shape, with_textbook=False)
                figures["tenth_seconds"] = tenth["seconds"]
                figures["times_a_tenth"] = round(figures["seconds"] / tenth["seconds"], 1)
            print(json.dumps({"case": case, **figures}), flush=True)
