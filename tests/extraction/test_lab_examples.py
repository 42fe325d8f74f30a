"""Tiny lab tables with answers worked by hand."""

import logging

import pandas as pd
import pytest

import omop_gram
from omop_gram.job.extraction import ensure_labs
from omop_gram.warehouse.extract import lab_results
from tests.engines.lab_reference import LESS
from tests.support import load_rows, sql


def results(code, values, **columns):
    return [{"measurement_source_value": code, "value_as_number": value, **columns} for value in values]


def load_results(dsn, *groups, **tables):
    rows = [row for group in groups for row in group]
    numbered = [{"measurement_id": n, "person_id": 1, "measurement_date": "2020-01-01"} for n in range(len(rows))]
    load_rows(dsn, measurement=[base | row for base, row in zip(numbered, rows, strict=True)], **tables)


def extracted(dsn, **settings):
    with omop_gram.connect(dsn, **settings) as warehouse:
        result = omop_gram.extract(warehouse, only="labs")
        return result.lab_aggregate.set_index("code"), result.row_counts.set_index("reason").n_rows.to_dict()


def panels(dsn):
    with omop_gram.connect(dsn) as warehouse:
        found = omop_gram.extract(warehouse, only="panels").lab_panel
    return {(row.code, row.other_code): (row.n_together, row.share) for row in found.itertuples()}


def test_percentiles_interpolate(dsn):
    load_results(dsn, results("A", [1, 2, 3, 10]))
    a = extracted(dsn)[0].loc["A"]
    assert [a.p10, a.p25, a.p50, a.p90, a["mean"], a.sd] == pytest.approx([1.3, 1.75, 2.5, 7.9, 4, (50 / 3) ** 0.5])
    assert (list(a.bins), list(a.bin_counts)) == ([0, 113, 227, 1023], [1, 1, 1, 1])


def test_sentinels_are_left_out_and_other_extremes_stay(dsn):
    load_results(
        dsn,
        results("K", [4.1, 3.9, 9999999, 99999.99, -999, -9999, 1, 2]),
        results("base excess", [-4, -2, 0]),
        results("viral load", [999, 9999, 99998, 1e7]),
    )
    sql(dsn, "UPDATE measurement SET value_as_number = 'NaN' WHERE value_as_number = 1")
    sql(dsn, "UPDATE measurement SET value_as_number = 'Infinity' WHERE value_as_number = 2")
    labs, reasons = extracted(dsn)
    assert labs.n_sentinels.to_dict() == {"K": 6, "base excess": 0, "viral load": 0}
    assert labs["mean"].to_dict() == pytest.approx({"K": 4, "base excess": -2, "viral load": 2527749})
    assert reasons == {"exact number": 9, "sentinel": 6}


def test_censored_and_text_results_are_counted_apart(dsn):
    load_results(
        dsn,
        results("CRP", [10, 20]),
        results("CRP", [5], operator_concept_id=LESS, person_id=2),
        results("CRP", [None], value_source_value=" <5"),
        results("culture", [None], value_source_value="no growth"),
        results("culture", [None], value_as_concept_id=9189),
        results("culture", [None]),
        results(None, [1]),
    )
    labs, reasons = extracted(dsn)
    assert list(labs.loc["CRP", ["n_results", "n_censored", "n_patients", "minimum"]]) == [2, 2, 1, 10]
    assert list(labs.loc["culture", ["n_rows", "n_results", "n_text", "n_patients"]]) == [3, 0, 2, 0]
    assert labs.loc["culture", ["mean", "p50", "quantiles", "bins"]].isna().all()
    assert reasons == {"exact number": 2, "censored": 2, "text": 2, "no value": 1, "no source code": 1}


def test_where_the_fences_coincide_only_the_constant_is_kept(dsn):
    load_results(dsn, results("A", [0] * 40 + [1]))
    a = extracted(dsn)[0].loc["A"]
    assert (a.n_results, a.n_outliers, a.maximum, a.sd, list(a.bins), list(a.bin_counts)) == (41, 1, 0, 0, [0], [40])


def test_each_source_code_and_unit_has_its_own_row(dsn):
    load_results(
        dsn,
        results("1", [1], unit_source_value="mg/dL", measurement_source_concept_id=11),
        results("1", [88], unit_source_value="umol/L", measurement_source_concept_id=11),
        results("1", [90], measurement_source_concept_id=11),
        results("1", [7], unit_source_value="mg/dL", measurement_source_concept_id=12),
        results("1", [2], unit_source_value="mg/dL", measurement_source_concept_id=999),
        results("1", [4], unit_source_value="mg/dL"),
        concept=[
            {"concept_id": 11, "vocabulary_id": "North", "concept_code": "1", "concept_name": "Creatinine"},
            {"concept_id": 12, "vocabulary_id": "South", "concept_code": "1", "concept_name": "Urate"},
        ],
    )
    labs = extracted(dsn)[0].fillna({"name": ""})
    assert labs[["source", "unit", "name", "mean"]].to_numpy().tolist() == [
        ["", "mg/dL", "", 3],
        ["North", "", "Creatinine", 90],
        ["North", "mg/dL", "Creatinine", 1],
        ["North", "umol/L", "Creatinine", 88],
        ["South", "mg/dL", "Urate", 7],
    ]


def test_the_commonest_mapping_and_normal_range_are_reported(dsn):
    load_results(
        dsn,
        results("K", [3, 3.5, 5], range_low=3.5, range_high=5, measurement_concept_id=0),
        results("K", [5.5, 4], range_low=3, range_high=5.2, measurement_concept_id=7),
        results("K", [9], measurement_concept_id=8),
        concept=[{"concept_id": 7, "vocabulary_id": "LOINC", "concept_code": "2823-3"}],
    )
    k = extracted(dsn)[0].loc["K"]
    assert (k.concept_id, k.loinc, k.range_low, k.range_high, k.n_below, k.n_above) == (7, "2823-3", 3.5, 5, 1, 1)


@pytest.mark.parametrize("day", ["1900-01-01", "2020-01-01"])
def test_day_counts_are_missing_where_no_time_was_recorded(dsn, day):
    times = ["00:00:00", "07:59:59", "08:00:00", "19:59:59", "20:00:00"]
    load_results(
        dsn,
        results("midnight", [1, 2], measurement_datetime=f"{day} 00:00:00"),
        results("none", [1]),
        *(results("timed", [1], measurement_datetime=f"{day} {time}") for time in times),
    )
    labs = extracted(dsn)[0]
    assert labs.loc[["midnight", "none"], ["n_day", "n_night"]].isna().all(axis=None)
    assert list(labs.loc["timed", ["n_day", "n_night"]]) == [2, 2]


def test_postgresql_reads_times_with_a_zone_by_the_local_clock(postgres_dsn):
    times = ["00:00:00", "07:59:59", "08:00:00", "19:59:59", "20:00:00"]
    moments = [f"2020-{month}-01 {time}" for month in ("01", "07") for time in times]
    load_results(postgres_dsn, *(results("K", [1], measurement_datetime=moment) for moment in moments))
    in_new_york = postgres_dsn + "?options=-ctimezone%3DAmerica/New_York"
    sql(in_new_york, "ALTER TABLE measurement ALTER measurement_datetime TYPE TIMESTAMPTZ")
    assert list(extracted(in_new_york)[0].loc["K", ["n_day", "n_night"]]) == [4, 4]


@pytest.mark.parametrize("engine", ["duckdb", "postgres"])
def test_spellings_stay_apart_where_columns_ignore_case(dsn, engine):
    grams, giga = {"unit_source_value": "g/L"}, {"unit_source_value": "G/L"}
    load_results(dsn, results("PLT", [1, 2], **grams), results("PLT", [200], **giga), results("plt", [4], **grams))
    if engine == "postgres":
        sql(dsn, "CREATE COLLATION nocase (provider = icu, locale = 'und-u-ks-level2', deterministic = false)")
    for column in ("measurement_source_value", "unit_source_value"):
        sql(dsn, f"ALTER TABLE measurement ALTER {column} TYPE VARCHAR COLLATE nocase")
    assert sql(dsn, "SELECT COUNT(*) FROM measurement WHERE unit_source_value = 'g/l'") == [(4,)]
    labs = extracted(dsn)[0].set_index("unit", append=True)
    assert labs["mean"].to_dict() == {("PLT", "G/L"): 200, ("PLT", "g/L"): 1.5, ("plt", "g/L"): 4}


def test_i2b2_values_come_from_lab_facts_without_a_modifier(dsn):
    fact = {"patient_num": 1, "concept_cd": "LAB:K", "modifier_cd": "@", "valtype_cd": "N", "tval_char": "E"}
    changes = [
        {"nval_num": 4, "valueflag_cd": "L"},
        {"nval_num": 6, "valueflag_cd": "HH"},
        {"nval_num": 2, "tval_char": "L"},
        {"nval_num": 50, "modifier_cd": "VOLUME"},
        {"nval_num": 50, "modifier_cd": "DOSE"},
        {"nval_num": 30, "concept_cd": "NDC:1"},
        {"nval_num": 80, "concept_cd": "VITAL:pulse"},
        {"concept_cd": "ICD9:428.0", "valtype_cd": None, "tval_char": None},
    ]
    load_rows(dsn, observation_fact=[fact | change | {"instance_num": n} for n, change in enumerate(changes)])
    labs, reasons = extracted(dsn, lab_prefixes="lab")
    assert labs[["source", "n_results", "n_censored", "mean", "n_below", "n_above"]].to_numpy().tolist() == [
        ["LAB", 2, 1, 5, 1, 1]
    ]
    assert reasons == {
        "exact number": 2,
        "censored": 1,
        "modifier row": 2,
        "not a lab prefix: NDC": 1,
        "not a lab prefix: VITAL": 1,
        "fact without a number or text": 1,
    }
    assert list(extracted(dsn)[0].index) == ["LAB:K", "VITAL:pulse"]


def test_a_table_without_results_gives_empty_tables(dsn):
    load_results(dsn, results("K", [1]))
    sql(dsn, "DELETE FROM measurement")
    labs, reasons = extracted(dsn)
    assert (len(labs), reasons, panels(dsn)) == (0, {}, {})


def test_a_table_as_the_cdm_declares_it_is_read(dsn):
    sql(
        dsn,
        'CREATE TABLE measurement ("PERSON_ID" INTEGER, measurement_source_value VARCHAR(50), value_as_number NUMERIC)',
    )
    sql(dsn, "INSERT INTO measurement VALUES (1, 'K', 4.1), (2147483647, 'K', 4.3)")
    k = extracted(dsn)[0].loc["K"]
    assert (k.n_patients, k.n_visits, k.p50) == (2, 0, pytest.approx(4.2))


def test_only_aggregates_leave_the_database(dsn, monkeypatch):
    load_results(dsn, [{**results("A", [n / 7])[0], "person_id": n, "range_low": 1} for n in range(5000)])
    received = []
    with omop_gram.connect(dsn) as warehouse:
        batches = warehouse.db.batches

        def watched(*arguments, **parameters):
            for batch in batches(*arguments, **parameters):
                received.append(len(batch))
                yield batch

        monkeypatch.setattr(warehouse.db, "batches", watched)
        assert omop_gram.extract(warehouse, only="labs").lab_aggregate.n_patients.item() == 5000
    assert 0 < max(received) < 100


@pytest.mark.parametrize("number", ["DOUBLE PRECISION", "NUMERIC"])
def test_aggregates_are_computed_again_only_after_a_change(dsn, number, caplog):
    changes = [
        "value_as_number = 4.5",
        "value_as_number = -4.5",
        "value_as_number = 0",
        "person_id = 2",
        "visit_occurrence_id = 3",
        "measurement_date = '2020-01-02'",
        "measurement_datetime = '2020-01-02 00:00:00'",
        "range_high = 3",
        "unit_source_value = 'g'",
    ]
    load_results(dsn, results("K", [4, 5]))
    sql(dsn, f"ALTER TABLE measurement ALTER value_as_number TYPE {number}")
    extracted(dsn)

    def aggregates_again():
        caplog.clear()
        with caplog.at_level(logging.INFO, "omop_gram"), omop_gram.connect(dsn) as warehouse:
            ensure_labs(warehouse)
        return "Aggregating" in caplog.text

    assert not aggregates_again()
    for change in changes:
        sql(dsn, f"UPDATE measurement SET {change} WHERE measurement_id = 0")
        assert aggregates_again(), change
    assert not aggregates_again()


def test_two_tests_with_one_hash_are_refused_and_never_merged():
    counted = pd.DataFrame({"test_key": [7, 7, 7], "source": "", "code": ["K", "K", "Na"], "unit": ""})
    with pytest.raises(omop_gram.OmopGramError, match="'K' and 'Na'"):
        lab_results._tests(counted)


def test_tests_are_together_when_one_patient_has_them_at_one_time(dsn):
    morning, noon = ({"measurement_datetime": f"2020-01-01 {hour}:00:00"} for hour in ("08", "12"))
    load_results(
        dsn,
        results("Na", [140, 141], **morning),
        results("K", [4], **morning),
        results("Na", [139], **noon),
        results("Hb", [13], person_id=2, **morning),
        results("Hb", [13], person_id=3),
        results("MCV", [90], person_id=3),
    )
    assert panels(dsn) == {("Na", "K"): (1, 0.5), ("K", "Na"): (1, 1), ("Hb", "MCV"): (1, 0.5), ("MCV", "Hb"): (1, 1)}


def test_a_large_warehouse_gives_panels_from_a_sample_of_its_patients(dsn, monkeypatch):
    monkeypatch.setattr(lab_results, "PANEL_SAMPLE_ROWS", 400)
    people = pd.Series(range(1000)) * 1000
    load_results(dsn, *(results(code, [1], person_id=person) for person in people for code in ("Na", "K")))
    n_together, share = panels(dsn)["Na", "K"]
    assert (n_together, share) == (pytest.approx(200, abs=40), 1)


def test_a_draw_too_large_for_a_panel_is_left_out(dsn):
    day_of_everything = [results(f"T{n}", [1], person_id=2) for n in range(lab_results.LARGEST_PANEL + 1)]
    load_results(dsn, results("Na", [1]), results("K", [1]), *day_of_everything)
    assert set(panels(dsn)) == {("Na", "K"), ("K", "Na")}


def test_postgresql_pairs_tests_without_a_nested_loop(postgres_dsn, monkeypatch):
    """The planner expects the sample to be one row. A loop within a loop then takes hours on real data."""
    load_results(postgres_dsn, *(results(code, [1], person_id=n) for n in range(300) for code in ("Na", "K")))
    with omop_gram.connect(postgres_dsn) as warehouse:
        statements, execute = [], warehouse.db._batches
        monkeypatch.setattr(warehouse.db, "_batches", lambda *given: statements.append(given[0]) or execute(*given))
        omop_gram.extract(warehouse, only="panels")
        (panel,) = (statement for statement in statements if "AS both_ways" in statement)
        plan = str(warehouse.db._connection.execute(f"EXPLAIN {panel}".encode()).fetchall())
    assert "Join" in plan
    assert "Nested Loop" not in plan
