from pathlib import Path

import pytest

import omop_gram
from omop_gram.job.hierarchy import ensure_hierarchy
from tests.extraction.test_diagnoses import concept, condition, i2b2, omop
from tests.hierarchy.test_ccs import MULTI_LEVEL
from tests.support import sql


def above(dsn, code):
    return dict(sql(dsn, f"SELECT ancestor, distance FROM omop_gram.code_ancestor WHERE code = '{code}'"))


def test_snomed_reaches_ccs_through_icd_or_else_uses_its_own_ancestors(cli, dsn):
    concepts = [concept(number, "SNOMED", f"s{number}") for number in range(1, 7)] + [concept(9, "ICD9CM", "428.0")]
    ancestry = [(1, 2, 1), (4, 3, 1), (5, 3, 2)]
    omop(
        dsn,
        [condition("", concept=number) for number in (1, 2, 3, 6)],
        concept=concepts,
        concept_relationship=[{"concept_id_1": 9, "concept_id_2": 1, "relationship_id": "Maps to"}],
        concept_ancestor=[
            {"ancestor_concept_id": high, "descendant_concept_id": low, "min_levels_of_separation": levels}
            for high, low, levels in ancestry
        ],
    )
    result = cli("build-ccs", "--dsn", dsn, "--json")
    assert above(dsn, "s1") == {"CCS:108": 1, "CCS-level:7": 2, "ROOT": 3}
    assert above(dsn, "s2") == {"SNOMED:s1": 1, "CCS:108": 2, "CCS-level:7": 3, "ROOT": 4}
    assert above(dsn, "s3") == {"SNOMED:s4": 1, "SNOMED:s5": 2, "ROOT": 3}
    assert above(dsn, "s6") == {}
    assert result.json["commonest_unplaced"] == [{"vocabulary_id": "SNOMED", "code": "s6", "n_rows": 1}]
    assert "have no ancestors" in result.stderr


def test_an_i2b2_code_outside_ccs_takes_the_folders_on_its_path(cli, dsn):
    paths = [("\\Dx\\Heart\\", "ICD9:428"), ("\\Dx\\Heart\\a\\", "SNOMED:42343007"), ("\\Dx\\Odd\\b\\", "SNOMED:1")]
    concepts = [{"concept_path": path, "concept_cd": code} for path, code in paths]
    i2b2(dsn, [("SNOMED:42343007", "@"), ("SNOMED:1", "@")], {"concept_dimension": concepts})
    cli("build-ccs", "--dsn", dsn)
    assert "CCS:108" in above(dsn, "42343007")
    assert above(dsn, "1") == {"i2b2:\\Dx\\Odd\\": 1, "i2b2:\\Dx\\": 2, "ROOT": 3}


def test_coverage_is_reported_by_year_and_too_little_is_refused(cli, dsn):
    known = [condition(f"428.{digit}") for digit in (0, 1, 2, 3, 4, 9)]
    omop(dsn, [*known, condition("000.1", 2)])
    summary = cli("build-ccs", "--dsn", dsn, "--json").json
    assert summary["icd_coverage"] == pytest.approx(6 / 7)
    assert summary["years_below_99_percent"] == {"2017": 0}
    sql(dsn, "UPDATE condition_occurrence SET condition_source_value = '000.2' WHERE condition_source_value < '428.3'")
    # Three codes of one visit became one, which leaves three of five rows placed.
    assert "Only 60%" in cli("build-ccs", "--dsn", dsn, status=2).stderr
    assert above(dsn, "428.0")  # The last good hierarchy is still there.


def test_ahrqs_files_are_remembered_for_later_codes(cli, duckdb_dsn):
    Path("multi.csv").write_text(MULTI_LEVEL)
    omop(duckdb_dsn, [condition("428.0")])
    cli("build-ccs", "multi.csv")
    sql(duckdb_dsn, "UPDATE condition_occurrence SET condition_source_value = '153.0'")
    with omop_gram.connect() as warehouse:
        ensure_hierarchy(warehouse)
    assert "CCS-level:2.1" in above(duckdb_dsn, "153.0")
