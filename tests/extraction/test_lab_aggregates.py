"""Lab extraction against two independent answers: plain Python, and the query that an analyst would write."""

from collections import Counter

import pandas as pd
import pytest

import omop_gram
from omop_gram.db.postgresql import PostgreSQL
from tests.engines import lab_reference as reference
from tests.support import load_rows, sql

TEXTBOOK = "code unit n_results n_patients n_visits n_day n_below n_above mean sd minimum maximum quantiles"
TEXTBOOK_COLUMNS = [*TEXTBOOK.split(), "bins", "bin_counts"]


def extracted(dsn):
    with omop_gram.connect(dsn) as warehouse:
        omop_gram.extract(warehouse, only="labs")
        result = omop_gram.extract(warehouse, only="panels")
        return result.lab_aggregate, result.lab_panel


@pytest.mark.parametrize("layout", ["omop", "i2b2"])
def test_awkward_results_equal_the_reference(dsn, layout, monkeypatch):
    monkeypatch.setattr("omop_gram.warehouse.extract.lab_distributions.UNPACKED_AT_ONCE", 5)
    rows = reference.measurements(seed=1)
    load_rows(dsn, **{"measurement": rows} if layout == "omop" else {"observation_fact": reference.as_facts(rows)})
    labs, panels = extracted(dsn)
    prefix = "LAB:" if layout == "i2b2" else ""
    reference.assert_aggregates(labs, reference.aggregates(rows), prefix)
    reference.assert_panels(panels, reference.panels(rows), prefix)
    assert set(labs.source) == {prefix.rstrip(":")}


@pytest.mark.parametrize("layout", ["omop", "i2b2"])
def test_it_makes_no_difference_where_the_etl_put_a_code_unit_time_or_bound(dsn, layout):
    rows = reference.measurements(seed=5, n=1000)
    if layout == "omop":
        load_rows(dsn, measurement=list(reference.as_other_etls_store(rows, seed=5)), concept=reference.CONCEPTS)
    else:
        load_rows(dsn, **reference.as_facts_with_units_in_terms(rows, seed=5))
    labs, panels = extracted(dsn)
    prefix = "LAB:" if layout == "i2b2" else ""
    reference.assert_aggregates(labs, reference.aggregates(rows), prefix)
    reference.assert_panels(panels, reference.panels(rows), prefix)


@pytest.mark.parametrize("longest_array", [1, 200])
def test_postgresql_keeps_the_largest_tests_out_of_arrays(postgres_dsn, longest_array, monkeypatch):
    monkeypatch.setattr(PostgreSQL, "longest_array", longest_array)
    in_arrays, query = [], PostgreSQL.query

    def watched(db, statement, *more, **parameters):
        rows = query(db, statement, *more, **parameters)
        in_arrays.extend(rows["n_kept"].to_pylist() if "ARRAY_AGG" in db.render(statement, **parameters) else [])
        return rows

    monkeypatch.setattr(PostgreSQL, "query", watched)
    rows = reference.measurements(seed=4)
    expected = reference.aggregates(rows)
    load_rows(postgres_dsn, measurement=rows)
    reference.assert_aggregates(extracted(postgres_dsn)[0], expected)
    sizes = [test["n_results"] for test in expected.values() if test["n_results"]]
    assert 0 < len(in_arrays) == sum(size <= longest_array for size in sizes) < len(sizes)


@pytest.mark.parametrize("layout", ["omop", "i2b2"])
def test_every_row_is_counted_under_one_reason(dsn, layout):
    rows = reference.measurements(seed=2)
    load_rows(dsn, **{"measurement": rows} if layout == "omop" else {"observation_fact": reference.as_facts(rows)})
    expected = Counter(map(reference.kind, rows))
    expected["outlier"] = sum(test["n_outliers"] for test in reference.aggregates(rows).values())
    expected["exact number"] = expected.pop("exact") - expected["outlier"]
    if layout == "i2b2":
        expected["modifier row"] = len(rows)
    with omop_gram.connect(dsn) as warehouse:
        counts = omop_gram.extract(warehouse, only="labs").row_counts
    assert dict(zip(counts.reason, counts.n_rows, strict=True)) == expected
    assert list(counts.reason[counts.kept]) == ["exact number"]


def assert_equals_textbook(dsn, shared):
    query = (shared / "yardsticks/textbook_lab_aggregates.sql").read_text()
    textbook = pd.DataFrame(sql(dsn, query), columns=TEXTBOOK_COLUMNS).set_index(["code", "unit"]).sort_index()
    with omop_gram.connect(dsn) as warehouse:
        labs = omop_gram.extract(warehouse, only="labs").lab_aggregate
    labs = labs[labs.n_results > 0].set_index(["code", "unit"]).sort_index()
    assert list(labs.index) == list(textbook.index)
    for name in ("n_results", "n_patients", "n_visits", "n_day", "n_below", "n_above"):
        assert list(labs[name].fillna(0)) == list(textbook[name]), name
    for name in ("bins", "bin_counts"):
        assert list(map(list, labs[name])) == list(textbook[name]), name
    for name in ("mean", "sd", "minimum", "maximum", "quantiles"):
        expected = list(textbook[name].explode().astype(float))
        assert list(labs[name].explode()) == pytest.approx(expected, rel=1e-6, abs=1e-15, nan_ok=True), name
    return labs


def test_awkward_results_equal_the_textbook_query(dsn, shared):
    load_rows(dsn, measurement=reference.measurements(seed=3, sentinels=False))
    assert len(assert_equals_textbook(dsn, shared)) == 13


def test_real_results_equal_the_textbook_query(dsn, shared):
    with omop_gram.connect(dsn) as warehouse:
        omop_gram.load(warehouse, shared / "data/omop/mimic4_demo/measurement.csv.gz")
    assert len(assert_equals_textbook(dsn, shared)) > 200
