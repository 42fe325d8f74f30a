"""Small warehouses for tests."""

import csv
import os
import re
import tempfile
from contextlib import closing
from pathlib import Path

import duckdb
import psycopg
import pytest

import omop_gram
from omop_gram.db import Sql, open_database
from omop_gram.db.dialects import translated


def missing(what):
    """A missing engine or data folder fails in CI and skips elsewhere."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is missing")


def write_rows(path, rows, **dialect):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(dict.fromkeys(key for row in rows for key in row)), **dialect)
        writer.writeheader()
        writer.writerows(rows)
    return path


def load_rows(dsn, **tables):
    """Loads tables that are given as lists of dictionaries."""
    with tempfile.TemporaryDirectory() as folder, omop_gram.connect(dsn) as warehouse:
        for table, rows in tables.items():
            write_rows(Path(folder, f"{table}.csv"), rows)
        omop_gram.load(warehouse, folder)


def sql(dsn, statement):
    """Runs a statement past the product, straight on the driver, and returns its rows."""
    if dsn.startswith(("spark:", "sc:")):
        return _spark_sql(dsn, statement)
    dsn = dsn.replace("generic://", "postgresql://")
    path = dsn.removeprefix("duckdb:///")
    with closing(duckdb.connect(path) if path != dsn else psycopg.connect(dsn, autocommit=True)) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else []


def _spark_sql(dsn, statement):
    """Parquet tables take no DELETE or UPDATE, so writes go through the product's adapter."""
    from pyspark.sql import SparkSession

    if statement.split()[0] in ("SELECT", "WITH", "--"):
        session = SparkSession.getActiveSession().newSession()  # A new one has cached no table's files.
        return list(map(tuple, session.sql(translated(statement, "spark")).collect()))
    with closing(open_database(dsn)) as db:
        # The adapter takes a name without a schema for a temporary table.
        statement = re.sub(
            r"^(DELETE FROM|UPDATE|INSERT INTO) (?=\w+( |$))", rf'\1 "{db.default_schema[-1]}".', statement
        )
        db.execute(Sql(statement))
    return []
