"""Times, bounds and numbers as ETLs really store them."""

import logging

import pytest

import omop_gram
from omop_gram.job.extraction import ensure_labs
from tests.extraction.test_lab_examples import extracted, load_results, panels, results
from tests.support import load_rows, sql

BY_DAY = "14:30:00|08:00|8:00|19:59:59|19:59:59.999|2:30 PM|02:30:00 pm|12:05 PM|9:15 a.m.|1430|143000|830|14.30|14h30"
BY_NIGHT = "20:00:00|07:59|7:59:59|00:00:30|8:30 PM|12:05 AM|2:30AM|2359|015|7.30|2020-01-01T21:30:00Z|2020-01-01 3:04"
NO_TIME = "00:00:00|00:00|0:00|12:00:00 AM|0000|2020-01-01|20200101|01.02.2020|25:00|9999|--:--|am|:|12"


def test_the_time_is_read_from_measurement_time_where_the_datetime_has_none(dsn):
    expected = {
        text: counts
        for texts, counts in [(BY_DAY, [2, 1]), (BY_NIGHT, [0, 3]), (NO_TIME, [0, 1])]
        for text in texts.split("|")
    }
    moments = [None, "2020-01-01 00:00:00", "2020-01-01 22:00:00"]
    texts = [*expected, "1:2:3:4x"]  # Whatever the last is taken for, it must not fail a query.
    load_results(
        dsn, *(results(text, [1], measurement_time=text, measurement_datetime=at) for text in texts for at in moments)
    )
    labs = extracted(dsn)[0].drop("1:2:3:4x")
    assert {code: [row.n_day, row.n_night] for code, row in labs.iterrows()} == expected
    assert panels(dsn)


def test_measurement_time_tells_draws_apart(dsn):
    load_results(
        dsn,
        results("Na", [140], measurement_time="14:30"),
        results("K", [4], measurement_time="2:30:00 PM"),
        results("Cl", [99], measurement_datetime="2020-01-01 14:30:00"),
        results("Hb", [13], measurement_time="14:31"),
    )
    assert {frozenset(pair) for pair in panels(dsn)} == set(map(frozenset, [("Na", "K"), ("Na", "Cl"), ("K", "Cl")]))


@pytest.mark.parametrize("engine", ["duckdb", "postgres"])
def test_a_column_of_the_type_time_is_read_and_a_change_to_it_is_seen(dsn, caplog):
    sql(dsn, "CREATE TABLE measurement (measurement_source_value TEXT, value_as_number FLOAT, measurement_time TIME)")
    sql(dsn, "INSERT INTO measurement VALUES ('K', 4, '09:30'), ('K', 4, '21:00:00.5')")
    assert list(extracted(dsn)[0].loc["K", ["n_day", "n_night"]]) == [1, 1]
    sql(dsn, "UPDATE measurement SET measurement_time = '09:31' WHERE measurement_time = '09:30'")
    with caplog.at_level(logging.INFO, "omop_gram"), omop_gram.connect(dsn) as warehouse:
        ensure_labs(warehouse)
    assert "Aggregating" in caplog.text


BOUNDS = ["<5", "< 5", "<=5", ">5", "≤5", "≥ 5", "=<5", "&lt;5", "＜5", "Less than 5", "greater than 5"]
NO_BOUNDS = ["5", "5.0", "=5", "-5", "5 (ref <10)", "five"]


def test_a_bound_in_the_source_value_censors_the_number(dsn):
    texts = BOUNDS + NO_BOUNDS
    equals = [results(text, [5], value_source_value=text, operator_concept_id=4172703) for text in texts]
    load_results(dsn, *equals, *(results(text, [5, None], value_source_value=text) for text in texts))
    assert extracted(dsn)[0].n_censored.to_dict() == {text: 3 * (text in BOUNDS) for text in texts}


def test_i2b2_has_bounds_as_operators_texts_and_flags(dsn):
    censored = [*(("N", text, None) for text in ["L", "ge", "LT", "NE", "<", "<5"]), ("T", "≥5", None), ("N", "E", ">")]
    exact = [("N", text, None) for text in ["E", "EQ", "=", "@", "5.0", None]]
    facts = [
        {"concept_cd": f"LAB:{name}", "valtype_cd": kind, "tval_char": text, "valueflag_cd": flag, "instance_num": n}
        for name, forms in [("censored", censored), ("exact", exact)]
        for n, (kind, text, flag) in enumerate(forms)
    ]
    load_rows(dsn, observation_fact=[fact | {"nval_num": 5} for fact in facts])
    assert extracted(dsn)[0][["n_censored", "n_results"]].to_numpy().tolist() == [[8, 0], [0, 6]]


def assert_absurd_numbers_are_counted(dsn, absurd):
    for n, number in enumerate(absurd):
        row = f"{2 * n + 10}, 'K', '{number}', 3, 4.5), ({2 * n + 11}, 'Na', 140, '{number}', '{number}'"
        columns = "measurement_id, measurement_source_value, value_as_number, range_low, range_high"
        sql(dsn, f"INSERT INTO measurement ({columns}) VALUES ({row})")
    labs, reasons = extracted(dsn)
    assert reasons == {"exact number": 3 + len(absurd), "sentinel": len(absurd)}
    assert list(labs.loc["K", ["mean", "range_low", "n_below", "n_above"]]) == [3, 3, 1, 1]
    assert list(labs.loc["Na", ["mean", "n_below", "n_above"]]) == [140, 0, 0]
    assert labs.loc["Na", ["range_low", "range_high"]].isna().all()


ABSURD_FLOATS = ["NaN", "Infinity", "-Infinity", "1e200", "-1e308", "1e-200", "-5e-324"]


@pytest.mark.parametrize("engine", ["duckdb", "postgres"])
def test_absurd_floats_are_counted(dsn):
    load_results(dsn, results("K", [0, 4, 5], range_low=3, range_high=4.5))
    assert_absurd_numbers_are_counted(dsn, ABSURD_FLOATS)


@pytest.mark.parametrize("floats", [[], ["range_low", "range_high"], ["value_as_number"]])
def test_absurd_numerics_are_counted(postgres_dsn, floats):
    load_results(postgres_dsn, results("K", [0, 4, 5], range_low=3, range_high=4.5))
    for column in {"value_as_number", "range_low", "range_high"} - {*floats}:
        sql(postgres_dsn, f"ALTER TABLE measurement ALTER {column} TYPE NUMERIC")
    huge = [] if floats else ["1e400", "-1e400", "1e-400"]
    assert_absurd_numbers_are_counted(postgres_dsn, ABSURD_FLOATS + huge)
    if floats:  # Only the NUMERIC columns can hold it.
        column = "range_high" if "value_as_number" in floats else "value_as_number"
        sql(postgres_dsn, f"UPDATE measurement SET {column} = -1e400 WHERE measurement_id = 2")
        assert extracted(postgres_dsn)[0].loc["K", "n_above"] == 0


def test_unmapped_rows_and_every_concept_of_a_code_are_told(dsn):
    load_results(
        dsn,
        results("K", [1], measurement_concept_id=7),
        results("K", [1, None], measurement_concept_id=2000000008),
        results("K", [1, 2], measurement_concept_id=0),
        results("K", [None]),
        results("Na", [1]),
    )
    labs = extracted(dsn)[0]
    k = labs.loc["K"]
    assert (k.concept_id, list(k.concept_ids), list(k.concept_counts)) == (2000000008, [2000000008, 7], [2, 1])
    assert labs.n_unmapped.to_dict() == {"K": 3, "Na": 1}


def test_the_dictionary_names_a_code_that_the_warehouse_stores_as_a_float(duckdb_dsn, tmp_path):
    load_results(duckdb_dsn, results("K", [1]))
    sql(duckdb_dsn, "UPDATE measurement SET measurement_source_value = '50912.0'")
    (path := tmp_path / "names.csv").write_text("code,name\n50912.0,Creatinine\n")
    with omop_gram.connect(duckdb_dsn) as warehouse:
        assert omop_gram.extract(warehouse, only="labs", dictionary=path).lab_aggregate.name.item() == "Creatinine"
