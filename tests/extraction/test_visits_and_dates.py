"""Placeholder dates are no dates, and a visit's kind follows its concept's ancestors."""

from datetime import date

import pytest

import omop_gram
from tests.extraction.test_diagnoses import condition, extracted, omop
from tests.support import load_rows, sql


def visit(number, start, end="", *, person=1, kind=0):
    row = {"visit_occurrence_id": number, "person_id": person, "visit_concept_id": kind}
    return row | {"visit_start_date": start, "visit_end_date": end}


def period(person, start, end):
    dates = {"observation_period_start_date": start, "observation_period_end_date": end}
    return {"observation_period_id": person, "person_id": person, **dates}


def stored(dsn, columns, table):
    return sql(dsn, f"SELECT {columns} FROM omop_gram.{table} ORDER BY {columns}")


@pytest.mark.parametrize(
    ("early", "late"),
    [
        ("1900-01-01", "9999-12-31"),
        ("0001-01-01", "2099-12-31"),
        ("1970-01-01", "2999-01-01"),
        ("-infinity", "infinity"),
    ],
)
@pytest.mark.parametrize("engine", ["duckdb", "postgres"])
def test_placeholders_are_no_dates_in_any_table(dsn, early, late):
    # The placeholders are written past `load`, as an ETL would.
    low, high = "1911-11-11", "2111-11-11"
    tables = {
        "person": [{"person_id": number, "year_of_birth": year} for number, year in ((1, 1950), (2, 1900), (3, 9999))],
        "visit_occurrence": [
            visit(1, "2020-01-01", high),
            visit(2, low, "2020-02-02", person=2),
            visit(3, "2020-03-03", "2020-03-05", person=3),
        ],
        "condition_occurrence": [
            condition("I10", 1, day="2020-01-01"),
            condition("I11.9", 2, person=2, day=low),
            condition("I12.9", 3, person=3, day=high),
            condition("I50.9", None, day=high),
        ],
        "death": [{"person_id": 1, "death_date": high}, {"person_id": 2, "death_date": low}],
        "observation_period": [period(1, "2019-01-01", high), period(2, low, "2020-02-20"), period(3, low, high)],
    }
    load_rows(dsn, **tables)
    for table, rows in tables.items():
        for column in (column for column in rows[0] if column.endswith("_date")):
            cases = f"WHEN {column} = '{low}' THEN '{early}' WHEN {column} = '{high}' THEN '{late}'"
            sql(dsn, f"UPDATE {table} SET {column} = COALESCE(CAST(CASE {cases} END AS DATE), {column})")
    with omop_gram.connect(dsn) as warehouse:
        counts = omop_gram.extract(warehouse).row_counts
    assert dict(zip(counts.reason, counts.n_rows, strict=True)) == {"ICD10CM": 3, "no date": 1}
    assert stored(dsn, "visit_id, onset_date, known_date", "visit_code") == [
        (1, date(2020, 1, 1), date(2020, 1, 1)),
        (2, date(2020, 2, 2), date(2020, 2, 2)),
        (3, date(2020, 3, 3), date(2020, 3, 5)),
    ]
    people = [(1, 1950, None), (2, None, date(2020, 2, 2)), (3, None, None)]
    assert stored(dsn, "person_id, birth_year, death_date", "patient") == people
    assert stored(dsn, "person_id, start_date, end_date", "patient_period") == [
        (1, date(2019, 1, 1), date(2020, 3, 5)),
        (2, date(2020, 2, 2), date(2020, 2, 20)),
        (3, date(2020, 3, 3), date(2020, 3, 5)),
    ]


def test_placeholders_are_no_dates_in_i2b2(dsn):
    people = [(1, "N", "1900-01-01", "9999-12-31"), (2, "Y", "1950-06-01", "9999-12-31"), (3, "", "", "1900-01-01")]
    names = ("patient_num", "vital_status_cd", "birth_date", "death_date")
    stays = [{"patient_num": number, "encounter_num": number, "start_date": "2020-01-01"} for number in (1, 2)]
    tables = {
        "patient_dimension": [dict(zip(names, person, strict=True)) for person in people],
        "visit_dimension": [stay | {"end_date": "9999-12-31 23:59:59"} for stay in stays],
        "observation_fact": [stays[0] | {"concept_cd": "ICD10:I10", "start_date": "1900-01-01"}],
    }
    extracted(dsn, tables)
    day = date(2020, 1, 1)
    assert stored(dsn, "onset_date, known_date", "visit_code") == [(day, day)]
    people = [(1, None, None), (2, 1950, day), (3, None, None)]
    assert stored(dsn, "person_id, birth_year, death_date", "patient") == people
    assert stored(dsn, "person_id, start_date, end_date", "patient_period") == [(1, day, day), (2, day, day)]


def test_shifted_dates_are_real_even_on_a_customary_day(duckdb_dsn):
    people, visits = [{"person_id": 1, "year_of_birth": 2099}], [visit(1, "2199-12-20", "2199-12-31")]
    omop(duckdb_dsn, [condition("I10", 1, day="2199-12-20")], person=people, visit_occurrence=visits)
    assert stored(duckdb_dsn, "known_date", "visit_code") == [(date(2199, 12, 31),)]
    assert stored(duckdb_dsn, "birth_year", "patient") == [(2099,)]


def test_a_visits_kind_follows_its_ancestors(dsn):
    ancestry = [(9201, 1), (9202, 2), (9203, 3), (9203, 4), (9201, 4), (77, 5)]
    omop(
        dsn,
        [condition("I10", number, day="2020-01-01") for number in range(1, 6)],
        visit_occurrence=[visit(number, "2020-01-01", kind=number) for number in range(1, 6)],
        concept_ancestor=[{"ancestor_concept_id": high, "descendant_concept_id": low} for high, low in ancestry],
    )
    kinds = [kind for _, kind in stored(dsn, "visit_id, visit_type", "visit_code")]
    assert kinds == ["inpatient", "outpatient", "emergency", "inpatient", "other"]
