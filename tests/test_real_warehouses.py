"""Public warehouses through the commands, on both engines, with the same tables."""

import pandas as pd
import pytest

import omop_gram
from omop_gram.warehouse.results.tables import extraction as staged
from omop_gram.warehouse.results.tables.mapping import LAB_CANDIDATE
from omop_gram.warehouse.results.tables.prediction import HF_PREDICTION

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
        assert cli("map-labs", "--dsn", dsn, "--json").json["codes"] == counts["lab_aggregate"]
    same_on_both((duckdb_dsn, postgres_dsn), [*TABLES, LAB_CANDIDATE])


@pytest.mark.parametrize(
    ("source", "design"), [("diabetes130", ["--target-cohort", 1, "--outcome-cohort", 2]), ("synpuf_inpatient", [])]
)
def test_from_exports_to_risks(cli, shared, duckdb_dsn, postgres_dsn, source, design):
    for dsn in (duckdb_dsn, postgres_dsn):
        cli("load", shared / "data/omop" / source, "--dsn", dsn)
        assert cli("build-ccs", "--dsn", dsn, "--json").json["icd_coverage"] >= 0.99
        cli("predict-hf", *design, "--members", 1, "--max-epochs", 2, "--folds", 1, "--dsn", dsn)
    same_on_both((duckdb_dsn, postgres_dsn), [*TABLES, HF_PREDICTION])
    risks = read(duckdb_dsn, HF_PREDICTION).risk
    assert len(risks) > 5000
    assert risks.between(0, 1, inclusive="neither").all()
