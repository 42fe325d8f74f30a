"""Codes whose results have a concept already, but not all of them, or not a valid LOINC one."""

from pathlib import Path

import pandas as pd
import pytest

import omop_gram
from omop_gram.labs.review.usagi import read_usagi, write_rows
from tests.labs.site import CONCEPT_IDS, concept_rows
from tests.support import load_rows, sql
from tests.writeback.site import review, row

POTASSIUM, SODIUM, GLUCOSE_MASS = (CONCEPT_IDS[loinc] for loinc in ["2823-3", "2951-2", "2345-7"])
DEPRECATED, SNOMED, LOCAL, ABSENT = 1, 2, 2_000_000_005, 3
OTHER_CONCEPTS = [
    (DEPRECATED, "12812-4", "Old potassium", "Measurement", "LOINC", "", "U"),
    (SNOMED, "25197003", "Sodium measurement", "Measurement", "SNOMED", "S", ""),
    (LOCAL, "G1", "Our glucose", "Measurement", "Site", "", ""),
]
# Code, unit, typical value, and how many results have each concept.
RESULTS = [
    ("Potassium", "mmol/L", 4.1, {POTASSIUM: 1, 0: 299}),
    ("7001", "mmol/L", 140, {POTASSIUM: 1, 0: 49}),
    ("Glucose", "mmol/L", 5.5, {GLUCOSE_MASS: 1, 0: 49}),
    ("7002", "mmol/L", 4.1, {POTASSIUM: 30, DEPRECATED: 10}),
    ("7003", "mmol/L", 4.1, {DEPRECATED: 40}),
    ("Sodium", "mmol/L", 140, {SNOMED: 40}),
    ("Glucose, serum", "mg/dL", 100, {LOCAL: 40}),
    ("whole", "mmol/L", 140, {SODIUM: 20}),
    ("beyond this vocabulary", "mmol/L", 140, {ABSENT: 20}),
]


@pytest.fixture
def warehouse(dsn):
    results = [
        {
            "measurement_concept_id": concept_id,
            "measurement_source_value": code,
            "unit_source_value": unit,
            "value_as_number": round(value * (0.9 + n % 21 / 100), 2),
        }
        for code, unit, value, counts in RESULTS
        for concept_id, count in counts.items()
        for n in range(count)
    ]
    fixed = {"measurement_date": "2020-01-01", "measurement_source_concept_id": 0}
    concepts = concept_rows()
    load_rows(
        dsn,
        concept=concepts + [dict(zip(concepts[0], it, strict=True)) for it in OTHER_CONCEPTS],
        concept_relationship=[{"concept_id_1": DEPRECATED, "concept_id_2": POTASSIUM, "relationship_id": "Maps to"}],
        measurement=[{"measurement_id": n, "person_id": n, **fixed, **it} for n, it in enumerate(results)],
    )
    return dsn


def call(dsn, name, *arguments, **options):
    with omop_gram.connect(dsn) as warehouse:
        return getattr(omop_gram, name)(warehouse, *arguments, **options)


def test_they_are_proposed_in_every_output(warehouse):
    mapped = call(warehouse, "map_labs", candidates="candidates.csv", review="review.csv", page="page.html")

    candidates = pd.read_csv("candidates.csv", dtype={"code": str})
    first = candidates[candidates["rank"] == 1].set_index("code")
    assert first.loinc.to_dict() == {
        **dict.fromkeys(["Potassium", "7001", "7002", "7003"], "2823-3"),
        **dict.fromkeys(["Glucose", "Glucose, serum"], "2345-7"),
        "Sodium": "2951-2",
    }
    assert candidates.groupby("code")["rank"].agg(tuple).unique().tolist() == [(1, 2, 3, 4, 5)]
    assert set(first.status.drop("Potassium")) == {"review"}
    assert "contradicts" in first.evidence["Glucose"]
    evidence, page = read_usagi("review.csv").set_index("sourceCode")["ADD_INFO:evidence"], Path("page.html")
    for code, said in {
        "Potassium": "299 without a concept",
        "7002": "10 mapped to LOINC 12812-4 (Old potassium), which is deprecated",
        "Sodium": "which is not LOINC",
        "Glucose, serum": "which is local",
    }.items():
        assert all(said in text for text in (first.evidence[code], evidence[code], page.read_text("utf-8")))
    summary = mapped.summary()
    assert (summary["partly_mapped_codes"], summary["codes_with_deprecated_local_or_non_loinc_concepts"]) == (3, 4)
    assert summary["statuses"][0] == {"status": "mapped", "codes": 2, "share_of_results": pytest.approx(73 / 600)}


def test_they_are_corrected_and_undo_gives_the_old_concepts_back(warehouse):
    def concepts(table):
        return set(sql(warehouse, f"SELECT measurement_source_value, measurement_concept_id FROM {table}"))

    before, wanted = sql(warehouse, "SELECT * FROM measurement ORDER BY measurement_id"), concepts("measurement")
    call(warehouse, "map_labs", review="review.csv")
    rows = read_usagi("review.csv")
    rows["mappingStatus"] = rows.sourceCode.map({"7001": "FLAGGED", "Glucose": "IGNORED"}).fillna("APPROVED")
    write_rows(rows, "review.csv")
    corrected = dict.fromkeys(["Potassium", "7002", "7003"], POTASSIUM) | {"Sodium": SODIUM}
    corrected["Glucose, serum"] = GLUCOSE_MASS
    wanted = {(code, corrected.get(code, concept_id)) for code, concept_id in wanted}

    call(warehouse, "apply_mappings", "review.csv", backfill=True)

    assert concepts("omop_gram.mapped_measurement") == concepts("measurement") == wanted
    left = call(warehouse, "map_labs").candidates
    assert (set(left.code), "2823-3" in set(left.loinc)) == ({"7001"}, False)
    call(warehouse, "undo_mappings")
    assert sql(warehouse, "SELECT * FROM measurement ORDER BY measurement_id") == before


def test_an_approval_on_hold_is_proposed_again_though_its_results_have_a_concept(warehouse):
    sql(warehouse, "UPDATE measurement SET unit_source_value = NULL WHERE measurement_source_value = 'whole'")
    call(warehouse, "apply_mappings", review(row("whole", SODIUM)))
    sql(warehouse, "UPDATE measurement SET unit_source_value = 'mg/dL' WHERE measurement_source_value = 'whole'")
    assert "whole" in set(call(warehouse, "map_labs").candidates.code)


def test_an_i2b2_code_below_a_deprecated_term_is_proposed_its_successor(duckdb_dsn):
    concepts = concept_rows()
    fact = {"patient_num": 1, "start_date": "2020-01-01", "valtype_cd": "N", "nval_num": 4, "units_cd": "mmol/L"}
    terms = {
        "\\L\\Old\\": "LOINC:12812-4",
        "\\L\\Old\\A\\": "LAB:1",
        "\\L\\K\\": "LOINC:2823-3",
        "\\L\\K\\B\\": "LAB:2",
    }
    load_rows(
        duckdb_dsn,
        concept=[*concepts, dict(zip(concepts[0], OTHER_CONCEPTS[0], strict=True))],
        concept_relationship=[{"concept_id_1": DEPRECATED, "concept_id_2": POTASSIUM, "relationship_id": "Maps to"}],
        concept_dimension=[
            {"concept_path": path, "concept_cd": code, "name_char": "x"} for path, code in terms.items()
        ],
        observation_fact=[{"concept_cd": code, **fact} for code in ["LAB:1", "LAB:2"]],
    )
    first = call(duckdb_dsn, "map_labs").candidates.query("rank == 1")
    assert first[["code", "loinc", "status"]].to_numpy().tolist() == [["LAB:1", "2823-3", "review"]]
