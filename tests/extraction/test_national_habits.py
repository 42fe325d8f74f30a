"""Denmark's prefix, and statuses as record systems spell them."""

from tests.extraction.test_diagnoses import condition, i2b2, omop
from tests.extraction.test_doubted_diagnoses import with_status


def test_denmarks_prefix_comes_off(duckdb_dsn):
    codes, reasons = omop(duckdb_dsn, list(map(condition, ["DI509", "DE119A", "DD50.0", "DI10", "J18.9"])))
    assert [code for *_, code in codes] == ["D50.0", "E11.9", "I10", "I50.9", "J18.9"]
    assert reasons == {"ICD10CM": 5}


def test_denmarks_prefix_comes_off_in_i2b2(duckdb_dsn):
    codes, _ = i2b2(duckdb_dsn, [("ICD10:DI509", "@"), ("ICD10:DE119", "@")])
    assert [code for *_, code in codes] == ["E11.9", "I50.9"]


def test_local_codes_are_not_taken_for_danish_ones(duckdb_dsn):
    codes, _ = omop(duckdb_dsn, list(map(condition, ["DM10", "DX001", "DX002", "DX003", "I50.9"])))
    assert [code for *_, code in codes] == ["I50.9"]


def test_statuses_that_withdraw_or_doubt_a_diagnosis(duckdb_dsn):
    statuses = ["Deleted", "Cancelled", "Ausschlussdiagnose", "ProvisionalDiagnosis", "Grandmother"]
    conditions = [with_status("I10", "FinalDiagnosis"), *(with_status("I50.9", status) for status in statuses)]
    codes, reasons = omop(duckdb_dsn, conditions)
    assert [code for *_, code in codes] == ["I10"]
    assert reasons == {"ICD10CM": 1, "entered in error": 2, "ruled out": 1, "suspected": 1, "family history": 1}
