"""Beside the site's own concepts and mappings, and in its own source vocabulary."""

import pytest

from omop_gram import InputError
from tests.writeback.site import (
    A_UNIT,
    ALWAYS,
    BLOOD_POTASSIUM,
    FIRST,
    GLUCOSE_MASS,
    GLUCOSE_MOLES,
    POTASSIUM,
    SODIUM,
    THEIRS,
    review,
    row,
)

OWN = THEIRS + 1
OWN_CONCEPT = f"INSERT INTO concept VALUES ({OWN}, 'x', 'Measurement', 'Site', 'Undefined', NULL, 'L1', {ALWAYS}, NULL)"


def give_own_concept(site, code):
    site.sql(OWN_CONCEPT)
    site.sql(f"UPDATE measurement SET measurement_source_concept_id = {OWN} WHERE measurement_source_value = '{code}'")


def links(site):
    return sorted(
        site.sql(
            f"""SELECT relationship_id, concept_id_1, concept_id_2 FROM concept_relationship
            WHERE {OWN} IN (concept_id_1, concept_id_2) AND invalid_reason IS NULL"""
        )
    )


def source_map(site, code):
    return sorted(
        site.sql(
            f"""SELECT source_vocabulary_id, source_concept_id, target_concept_id FROM source_to_concept_map
            WHERE source_code = '{code}' AND invalid_reason IS NULL"""
        )
    )


def add_source_row(site, code, target, vocabulary="LIS"):
    site.sql(
        f"INSERT INTO source_to_concept_map VALUES ('{code}', 0, '{vocabulary}', '', {target}, 'LOINC', {ALWAYS}, NULL)"
    )


@pytest.mark.parametrize("by_script", [False, True])
def test_the_sites_concept_gets_the_mapping_and_no_twin(site, by_script):
    def call(stage, *arguments, **options):
        site.call(stage, *arguments, sql="x.sql" if by_script else None, **options)
        if by_script:
            site.run_script()

    give_own_concept(site, "NA")
    before = site.snapshot()
    call("apply", review(row("NA", POTASSIUM)), backfill=True)
    call("apply", review(row("NA", SODIUM)))

    assert site.ids() == {}
    assert links(site) == [("Mapped from", SODIUM, OWN), ("Maps to", OWN, SODIUM)]
    assert source_map(site, "NA") == [("omop-gram", OWN, SODIUM)]
    filled = "SELECT measurement_concept_id, measurement_source_concept_id FROM measurement WHERE measurement_id = 3"
    assert site.sql(filled) == [(SODIUM, OWN)]
    call("undo")
    call("undo")
    assert site.snapshot() == before


def test_the_mapping_returns_to_the_sites_concept_before_any_result_is_loaded(duckdb_site, caplog):
    give_own_concept(duckdb_site, "NA")
    duckdb_site.apply(row("NA", SODIUM))
    duckdb_site.sql("DELETE FROM measurement")
    duckdb_site.reload()
    duckdb_site.call("replay")
    assert (duckdb_site.ids(), links(duckdb_site)) == ({}, [])
    assert "source concepts that the vocabulary lacks" in caplog.text

    duckdb_site.sql(OWN_CONCEPT)
    duckdb_site.call("replay")
    assert ("Maps to", OWN, SODIUM) in links(duckdb_site)


def test_a_concept_of_two_units_gets_neither_units_target(duckdb_site):
    give_own_concept(duckdb_site, "GLU")
    duckdb_site.apply(row("GLU", GLUCOSE_MASS, "mg/dL"))
    assert links(duckdb_site) == []
    duckdb_site.apply(row("GLU", GLUCOSE_MOLES, "mmol/L"))
    assert links(duckdb_site) == []
    assert duckdb_site.maps() == {"GLU|mg/dL": GLUCOSE_MASS, "GLU|mmol/L": GLUCOSE_MOLES}


def test_a_concept_that_another_code_shares_does_not_get_the_mapping(duckdb_site):
    give_own_concept(duckdb_site, "NA")
    duckdb_site.sql(f"UPDATE measurement SET measurement_source_concept_id = {OWN} WHERE measurement_id = 6")
    duckdb_site.apply(row("NA", SODIUM))
    assert (links(duckdb_site), duckdb_site.maps()) == ([], {"NA": SODIUM})


@pytest.mark.parametrize("target", [BLOOD_POTASSIUM, POTASSIUM])
def test_the_sites_mapping_of_its_concept_is_neither_rivalled_nor_undone(site, caplog, target):
    before = site.snapshot()
    site.apply(row("K", target, **{"ADD_INFO:source": "Site"}))

    assert site.concepts()[6] == target
    assert site.snapshot() | {"vocabulary": None} == before | {"vocabulary": None}
    assert (f"'K' goes to concept {BLOOD_POTASSIUM}" in caplog.text) == (target == POTASSIUM)
    site.call("undo")
    assert site.snapshot() == before


def test_a_row_of_the_sites_source_map_keeps_ours_out_until_it_is_retired(site, caplog):
    add_source_row(site, "NA", POTASSIUM)
    add_source_row(site, "00123", A_UNIT)  # About a unit of that spelling, so no rival.
    site.apply(row("NA", SODIUM), row("00123", GLUCOSE_MASS))
    assert source_map(site, "NA") == [("LIS", 0, POTASSIUM)]
    assert ("omop-gram", FIRST + 1, GLUCOSE_MASS) in source_map(site, "00123")
    assert f"1 approved code(s) another target: 'NA' goes to concept {POTASSIUM}. Ours are left out" in caplog.text

    site.sql("UPDATE source_to_concept_map SET invalid_reason = 'D' WHERE source_code = 'NA'")
    site.call("replay")
    assert source_map(site, "NA") == [("omop-gram", FIRST, SODIUM)]


def test_the_chosen_source_vocabulary_is_remembered(site, cli):
    before = site.snapshot()
    cli("map-labs", "apply", review(row("NA", POTASSIUM)), "--source-vocabulary-id", "LIS", "--dsn", site.dsn)
    site.apply(row("NA", SODIUM), row("00123", GLUCOSE_MASS))
    site.reload()
    site.call("replay")
    assert source_map(site, "NA") + source_map(site, "00123") == [
        ("LIS", FIRST, SODIUM),
        ("LIS", FIRST + 1, GLUCOSE_MASS),
    ]

    site.apply(row("NA", SODIUM), source_vocabulary_id="LIS 2")
    assert source_map(site, "NA") == [("LIS 2", FIRST, SODIUM)]
    site.call("undo")
    assert source_map(site, "NA") == [("LIS", FIRST, SODIUM)]
    site.call("undo")
    site.call("undo")
    assert site.snapshot() == before
    with pytest.raises(InputError, match="1 to 20 characters"):
        site.apply(row("NA", SODIUM), source_vocabulary_id="x" * 21)


def test_in_the_chosen_vocabulary_a_row_without_a_target_is_a_rival_and_a_namesake_is_the_concept(duckdb_site, caplog):
    add_source_row(duckdb_site, "NA", 0, "Site")
    duckdb_site.sql(OWN_CONCEPT.replace("L1", "00123"))
    duckdb_site.apply(row("NA", SODIUM), row("00123", GLUCOSE_MASS), source_vocabulary_id="Site")
    assert source_map(duckdb_site, "NA") == [("Site", 0, 0)]
    assert "'NA' goes to concept 0" in caplog.text
    assert ("Maps to", OWN, GLUCOSE_MASS) in links(duckdb_site)
    assert duckdb_site.ids() == {"NA": FIRST}


def test_codes_over_fifty_characters_are_mapped_and_backfilled_apart(site):
    first, second = ("é" * 60 + end for end in "12")
    site.sql("ALTER TABLE measurement ALTER measurement_source_value TYPE varchar(200)")
    for code, measurement_id in [(first, 1), (second, 3)]:
        site.sql(f"UPDATE measurement SET measurement_source_value = '{code}' WHERE measurement_id = {measurement_id}")
    before = site.snapshot()

    site.apply(row(first, POTASSIUM), row(second, SODIUM), backfill=True)

    assert site.concepts()[:3] == site.concepts("measurement")[:3] == [POTASSIUM, None, SODIUM]
    assert site.maps() == {f"{first[:39]}|{FIRST}": POTASSIUM, f"{first[:39]}|{FIRST + 1}": SODIUM}
    site.call("undo")
    assert site.snapshot() == before
