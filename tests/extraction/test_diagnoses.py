import datetime as dt

import pytest

import omop_gram
from tests.support import load_rows, sql

PEOPLE = [{"person_id": 1, "gender_concept_id": 8532, "year_of_birth": 1950}, {"person_id": 2}]
VISITS = [
    {"visit_occurrence_id": 9, "person_id": 1, "visit_start_date": "2014-01-01", "visit_end_date": "2014-01-05"},
    {"visit_occurrence_id": 2, "person_id": 1, "visit_start_date": "2017-06-01", "visit_end_date": "2017-06-01"},
    {"visit_occurrence_id": 5, "person_id": 2, "visit_start_date": "2015-10-01", "visit_end_date": "2015-10-01"},
]


def condition(text, visit=9, *, person=1, day=None, source=0, concept=0):
    day = day or {9: "2014-01-01", 2: "2017-06-01", 5: "2015-10-01"}[visit]
    row = {"person_id": person, "visit_occurrence_id": visit, "condition_start_date": day}
    return row | {
        "condition_source_value": text,
        "condition_source_concept_id": source,
        "condition_concept_id": concept,
    }


def concept(concept_id, vocabulary, code):
    return {"concept_id": concept_id, "vocabulary_id": vocabulary, "concept_code": code, "concept_name": code}


def extracted(dsn, tables, **settings):
    """The codes as (visit, vocabulary, code), and the number of source rows under each reason."""
    load_rows(dsn, **tables)
    with omop_gram.connect(dsn, **settings) as warehouse:
        result = omop_gram.extract(warehouse, only="visits")
        codes = sorted(result.visit_code[["visit_id", "vocabulary_id", "code"]].itertuples(index=False, name=None))
    return codes, result.row_counts.groupby("reason").n_rows.sum().to_dict()


def omop(dsn, conditions, **more):
    numbered = [row | {"condition_occurrence_id": number} for number, row in enumerate(conditions)]
    return extracted(dsn, {"person": PEOPLE, "visit_occurrence": VISITS, "condition_occurrence": numbered, **more})


def i2b2(dsn, facts, more=(), **settings):
    common = {"patient_num": 1, "encounter_num": 9, "start_date": "2014-01-01"}
    tables = {
        "patient_dimension": [{"patient_num": 1}],
        "visit_dimension": [common],
        "observation_fact": [common | {"concept_cd": code, "modifier_cd": modifier} for code, modifier in facts],
    }
    return extracted(dsn, tables | dict(more), **settings)


def test_leading_zeros_are_kept_and_never_guessed(dsn):
    codes, reasons = omop(dsn, [condition("0389"), condition("389"), condition("38")])
    assert codes == [(9, "ICD9CM", "038.9"), (9, "ICD9CM", "389")]
    assert reasons == {"ICD9CM": 2, "no ICD code, and no concept": 1}


def test_a_code_of_both_revisions_follows_its_concept_then_its_visit_and_is_otherwise_counted(dsn):
    conditions = [
        *(condition(text, 9) for text in ("78791  ", "E8801")),
        *(condition(text, 2) for text in ("I10", "E8801 ")),
        condition("V700", 2, source=44),
        condition("V700", 5, person=2),
    ]
    codes, reasons = omop(dsn, conditions, concept=[concept(44, "ICD10CM", "V70.0")])
    assert codes == [
        (2, "ICD10CM", "E88.01"),
        (2, "ICD10CM", "I10"),
        (2, "ICD10CM", "V70.0"),
        (9, "ICD9CM", "787.91"),
        (9, "ICD9CM", "E880.1"),
    ]
    assert reasons["could be ICD-9 or ICD-10"] == 1


def test_one_icd_code_is_one_row_wherever_the_etl_sent_it(dsn):
    def elsewhere(stem, text, source):
        row = {"person_id": 1, "visit_occurrence_id": 9, f"{stem}_date": "2014-01-01", f"{stem}_source_value": text}
        return row | {f"{stem}_source_concept_id": source}

    codes, _ = omop(
        dsn,
        [condition("x", source=1, concept=target) for target in (11, 12, 13)] + [condition("")],
        concept=[concept(1, "ICD9CM", "404.93"), concept(2, "ICD9CM", "V15.82"), concept(3, "ICD9CM", "790.29")],
        observation=[elsewhere("observation", "V1582", 2), elsewhere("observation", "Yes", 0)],
        procedure_occurrence=[elsewhere("procedure", "V58.61", 0), elsewhere("procedure", "38.93", 0)],
        measurement=[elsewhere("measurement", "79029", 3)],
    )
    assert [code for *_, code in codes] == ["404.93", "790.29", "V15.82", "V58.61"]


@pytest.mark.parametrize(
    ("procedures", "read"), [(["E1140", "V2501", "V5861"], ["V58.61"]), (["K75.1", "H20.1", "Z94.2"], [])]
)
def test_other_systems_codes_that_look_like_icd_stay_out(duckdb_dsn, procedures, read):
    common = {"person_id": 1, "visit_occurrence_id": 9, "procedure_date": "2014-01-01"}
    rows = [common | {"procedure_source_value": text} for text in procedures]
    local_numbers = [condition(str(number)) for number in range(4200, 4400, 5)]
    codes, reasons = omop(duckdb_dsn, [condition("401.9"), *local_numbers], procedure_occurrence=rows)
    assert [code for *_, code in codes] == ["401.9", *read]
    assert reasons["no ICD code, and no concept"] == 40


def test_rows_without_a_valid_visit_are_grouped_by_date_and_strangers_are_counted(dsn):
    conditions = [
        condition("401.9", None, day="2016-02-03"),
        condition("250.00", 5, day="2016-02-03"),  # Another person's visit.
        condition("272.4", 777, day="2016-02-04"),
        condition("272.4", 9, person=99),
        condition("272.4", None, day=" "),
    ]
    codes, reasons = omop(dsn, conditions)
    assert [(visit, code) for visit, _, code in codes] == [
        (-20160204, "272.4"),
        (-20160203, "250.00"),
        (-20160203, "401.9"),
    ]
    assert reasons == {"ICD9CM, with no valid visit": 3, "person is not in the warehouse": 1, "no date": 1}


def test_a_stays_codes_are_known_from_its_end_and_dates_beat_datetimes(dsn):
    omop(dsn, [condition("428.0") | {"condition_start_datetime": "1900-01-01 10:00:00"}])
    assert sql(dsn, "SELECT onset_date, visit_date, known_date FROM omop_gram.visit_code") == [
        (dt.date(2014, 1, 1), dt.date(2014, 1, 5), dt.date(2014, 1, 5))
    ]


def test_conditions_that_are_no_icd_codes_use_their_concept_or_are_counted(dsn):
    conditions = [condition("SR (Sinus Rhythm)", concept=7), condition("AF", concept=8), condition("401.9", concept=7)]
    codes, reasons = omop(dsn, conditions, concept=[concept(7, "SNOMED", "64730000")])
    assert codes == [(9, "ICD9CM", "401.9"), (9, "SNOMED", "64730000")]
    assert reasons["no ICD code, and its concept is not in the vocabulary"] == 1


def test_i2b2_diagnoses_come_from_every_modifier_once_and_procedures_stay_out(dsn):
    facts = [("ICD9:428.0", "DiagObs:1"), ("ICD9:428.0", "DiagObs:2"), ("ICD9:033.1", "@"), ("ICD9:03.31", "@")]
    codes, reasons = i2b2(dsn, facts)
    assert codes == [(9, "ICD9CM", "033.1"), (9, "ICD9CM", "428.0")]
    assert reasons == {"ICD9CM": 3, "a procedure": 1}


def test_i2b2_prefixes_are_settings_and_leftovers_are_reported(dsn):
    facts = [("ICD9:428.0", "@"), ("DX9:4019", "@"), ("OLD:2724", "@")]
    codes, reasons = i2b2(dsn, facts)
    assert [code for *_, code in codes] == ["401.9", "428.0"]
    assert reasons["not a diagnosis prefix: OLD"] == 1
    assert i2b2(dsn, facts, icd9_prefixes="old")[0] == [(9, "ICD9CM", "272.4")]


def test_a_local_i2b2_code_is_read_as_the_term_that_it_is_filed_under(dsn):
    paths = [("\\Dx\\Heart\\", "ICD10:I50.9"), ("\\Dx\\Heart\\ours\\", "OURS:17")]
    concepts = [{"concept_path": path, "concept_cd": code} for path, code in paths]
    assert i2b2(dsn, [("OURS:17", "@")], {"concept_dimension": concepts})[0] == [(9, "ICD10CM", "I50.9")]


@pytest.mark.parametrize(
    "change",
    [
        "INSERT INTO condition_occurrence (person_id, condition_start_date, condition_source_value) "
        "VALUES (1, '2001-01-01', '428.0')",
        "UPDATE condition_occurrence SET condition_source_value = '428.0' WHERE condition_source_value = '401.9'",
    ],
)
def test_a_later_stage_sees_late_and_corrected_rows(cli, dsn, change):
    omop(dsn, [condition("401.9"), condition("272.4")])
    sql(dsn, change)
    cli("build-ccs", "--dsn", dsn)
    assert ("428.0",) in sql(dsn, "SELECT code FROM omop_gram.code_ancestor")
