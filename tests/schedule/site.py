"""A small hospital with a scheduled job that has run once."""

import shutil
from contextlib import chdir
from pathlib import Path

import pandas as pd

import omop_gram
from omop_gram import demo
from tests.study.hospitals import QUICK
from tests.support import sql

SETTINGS = """
[map-labs]
review = "review.csv"

[predict-hf]
members = 1
max-epochs = 2
folds = 1
"""
APPROVED = "sourceCode,sourceName,mappingStatus,conceptId\nNA,Sodium,APPROVED,1000000\n"


def set_up(dsn, folder):
    hospital = demo.generate(900)
    with chdir(folder), omop_gram.connect(dsn) as warehouse:
        omop_gram.load(warehouse, demo.export(demo.as_omop(hospital), Path("export")))
        shutil.rmtree("export")
        Path("omop-gram.toml").write_text(SETTINGS)
        Path("approved.csv").write_text(APPROVED)
        omop_gram.apply_mappings(warehouse, "approved.csv")
        options = {"map_labs": {"review": Path("review.csv")}, "predict_hf": QUICK}
        omop_gram.run(warehouse, retrain=True, **options)


def copy(dsn, folder, to, server=None):
    """The site's files and warehouse again, in the folder `to`. Returns the copy's DSN."""
    shutil.copytree(folder, to, dirs_exist_ok=True)
    if dsn.startswith("duckdb"):
        return f"duckdb:///{to / 'warehouse.duckdb'}"
    copied = server.new_database()
    name = copied.rpartition("/")[2]
    sql(server.dsn(), f"DROP DATABASE {name}")
    sql(server.dsn(), f"CREATE DATABASE {name} TEMPLATE {dsn.rpartition('/')[2]}")
    return copied


def add_results(dsn, of_code, *, code=None, unit="unit_source_value", factor=1):
    """Repeats a test's results, as a later delivery would add to them."""
    sql(
        dsn,
        "INSERT INTO measurement (measurement_id, person_id, measurement_date, measurement_source_value, "
        f"unit_source_value, value_as_number) "
        f"SELECT -measurement_id, person_id, measurement_date, '{code or of_code}', "
        f"{unit}, value_as_number * {factor} FROM measurement "
        f"WHERE measurement_source_value = '{of_code}' AND measurement_id % 4 = 0",
    )


def reload_vocabulary(dsn):
    sql(dsn, "DELETE FROM concept_relationship WHERE concept_id_1 > 2000000000 OR concept_id_2 > 2000000000")
    sql(dsn, "DELETE FROM concept WHERE concept_id > 2000000000")


def contents(dsn):
    """Every table that the job writes, without what tells one run from another."""
    listed = "SELECT table_schema, table_name, column_name FROM information_schema.columns WHERE table_schema = "
    listed += "'omop_gram' OR table_name IN ('concept', 'concept_relationship') ORDER BY ordinal_position"
    columns = pd.DataFrame(sql(dsn, listed), columns=["schema", "table", "column"])
    columns = columns[~columns.table.isin(["run", "stage_input", "table_format", "mapped_measurement"])]
    columns = columns[(columns.column != "run_id") & ~columns.column.str.endswith("_at")]
    queries = {
        table: f"""SELECT "{'", "'.join(names)}" FROM {schema}.{table}"""
        for (schema, table), names in columns.groupby(["schema", "table"]).column
    }
    counts = queries.pop("row_count")  # Each part of it is published on its own.
    queries |= {f"row_count of {part}": f"{counts} WHERE part = '{part}'" for part in ("labs", "visits")}
    return {table: sorted(repr(_rounded(row)) for row in sql(dsn, query)) for table, query in queries.items()}


def _rounded(value):
    if isinstance(value, list | tuple):
        return [_rounded(item) for item in value]
    return f"{value:.6g}" if isinstance(value, float) else value
