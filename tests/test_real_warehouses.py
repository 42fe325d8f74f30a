"""Public warehouses through the commands, on both engines, with the same tables."""

import pandas as pd
import pytest

import omop_gram
from omop_gram.warehouse import staged

TABLES = [staged.VISIT_CODE, staged.LAB_AGGREGATE, staged.LAB_PANEL, staged.CODE_ANCESTOR, staged.ROW_COUNT]


def read(dsn, table):
    with omop_gram.connect(dsn) as warehouse:
        rows = warehouse.results.read(table)
    keys = [column.name for column in table.schema if str(column.type) in ("string", "int64")]
    return rows.sort_values(keys, ignore_index=True)


def same_on_both(dsns, tables):
    for table in tables:
        pd.testing.assert_frame_equal(*(read(dsn, table) for dsn in dsns), rtol=1e-9, obj=table.name)


@pytest.mark.parametrize(
    ("source", "layout", "is_icd_coded"),
    [("omop/mimic4_demo", "omop", True), ("omop/Synthea27Nj_5.4.zip", "omop", False), ("i2b2_demo", "i2b2", True)],
)
def test_from_exports_to_proposals(cli, shared, duckdb_dsn, postgres_dsn, source, layout, is_icd_coded):
    for dsn in (duckdb_dsn, postgres_dsn):
        cli("load", shared / "data" / source, shared / "data/vocabulary", "--dsn", dsn)
        assert cli("check", "--dsn", dsn, "--json").json["layout"] == layout
        counts = cli("extract", "--dsn", dsn, "--json").json["tables"]
        assert counts["lab_aggregate"] > 50
        coverage = cli("build-ccs", "--dsn", dsn, "--json").json["icd_coverage"]
        assert coverage >= 0.99 if is_icd_coded else coverage is None
    same_on_both((duckdb_dsn, postgres_dsn), TABLES)


@pytest.mark.parametrize("source", ["diabetes130", "synpuf_inpatient"])
def test_from_exports_to_risks(cli, shared, duckdb_dsn, postgres_dsn, source):
    for dsn in (duckdb_dsn, postgres_dsn):
        cli("load", shared / "data/omop" / source, "--dsn", dsn)
        assert cli("build-ccs", "--dsn", dsn, "--json").json["icd_coverage"] >= 0.99
    same_on_both((duckdb_dsn, postgres_dsn), TABLES)
