"""Approvals whose results prove to have other units.

first_release.sql is what release 0.1.0 wrote for `apply --backfill --dry-run --sql` of APPROVED and RESULTS.
"""

import pytest

import omop_gram
from omop_gram.labs.review.usagi import read_usagi
from omop_gram.warehouse.writeback import ledger
from tests.writeback.site import (
    A_UNIT,
    ALWAYS,
    FIRST,
    GLUCOSE_MASS,
    GLUCOSE_MOLES,
    HERE,
    POTASSIUM,
    SODIUM,
    review,
    row,
)

MG_DL, MMOL_L, MEQ_L = A_UNIT, 8753, 9557
UNITLESS = {"ADD_INFO:unitless": "yes", "comment": ""}
APPROVED = [
    row("POOLED", GLUCOSE_MASS, **UNITLESS),
    row("POOLED IN ALL", GLUCOSE_MASS, comment=""),
    row("SHOWN IN ALL", GLUCOSE_MASS, comment=""),
    row("ONE UNIT", POTASSIUM, **UNITLESS),
    row("ONE SCALE", SODIUM, **UNITLESS),
    row("STATED", GLUCOSE_MASS, "mg/dL", comment=""),
    row("WRONG UNIT", GLUCOSE_MASS, **UNITLESS),
    row("NO MATCH", 0, **UNITLESS),
]
# Code, unit_source_value, unit_concept_id, and the concept that is right for the result once its unit is known.
RESULTS = [
    ("POOLED", "", MG_DL, 0),
    ("POOLED", "", MMOL_L, 0),
    ("POOLED IN ALL", "", MG_DL, 0),
    ("POOLED IN ALL", "", MMOL_L, 0),
    ("SHOWN IN ALL", "mg/dL", 0, 0),
    ("SHOWN IN ALL", "mmol/L", 0, 0),
    ("ONE UNIT", "", MMOL_L, POTASSIUM),
    ("ONE SCALE", "", MMOL_L, SODIUM),
    ("ONE SCALE", "", MEQ_L, SODIUM),
    ("ONE SCALE", "", 0, SODIUM),
    ("STATED", "mg/dL", 0, GLUCOSE_MASS),
    ("STATED", "", MMOL_L, 0),
    ("WRONG UNIT", "", MMOL_L, 0),
    ("NO MATCH", "", MMOL_L, 0),
]
HELD = {(code, unit) for code in ("POOLED", "POOLED IN ALL", "SHOWN IN ALL") for unit in ("mg/dL", "mmol/L")}
HELD.add(("WRONG UNIT", "mmol/L"))


def with_unit_concepts(site):
    site.sql("ALTER TABLE measurement ADD unit_concept_id integer; DELETE FROM measurement")
    site.sql(f"UPDATE concept SET concept_name = 'Glucose [Mass/volume] in Serum' WHERE concept_id = {GLUCOSE_MASS}")
    units = [
        f"({n}, 'u', 'Unit', 'UCUM', 'Unit', 'S', '{it}', {ALWAYS}, NULL)"
        for n, it in [(MMOL_L, "mmol/L"), (MEQ_L, "meq/L")]
    ]
    results = [
        f"({n}, 1, 0, 1, '{code}', 0, '{unit}', {unit_id})" for n, (code, unit, unit_id, _) in enumerate(RESULTS)
    ]
    site.sql(f"INSERT INTO concept VALUES {', '.join(units)}; INSERT INTO measurement VALUES {', '.join(results)}")
    return site


@pytest.fixture
def upgraded(site):
    site.untouched = with_unit_concepts(site).snapshot()
    script = (HERE / "first_release.sql").read_text("utf-8")
    site.sql(script.replace('"main"', '"public"') if site.is_postgres else script)
    return site


def decided(site, verdict):
    with omop_gram.connect(site.dsn) as warehouse:
        found = ledger.decisions(warehouse).query("decision == @verdict")
    return set(zip(found.code, found.unit, strict=True))


@pytest.mark.parametrize("by", ["replay", "script", "dry run's script"])
def test_what_the_first_release_approved_on_pooled_units_goes_back_to_review(upgraded, by):
    assert upgraded.concepts("measurement").count(GLUCOSE_MASS) == 8
    assert decided(upgraded, "review") == HELD

    if by == "replay":
        assert upgraded.counted("replay", review="held.csv").results_remapped == 7
        held = read_usagi("held.csv")
        assert set(zip(held.sourceCode, held["ADD_INFO:unit"], strict=True)) == HELD
    else:
        upgraded.call("replay", sql="x.sql", dry_run=by != "script")
        upgraded.run_script()

    assert upgraded.concepts() == upgraded.concepts("measurement") == [it[3] for it in RESULTS]
    maps = upgraded.maps()
    assert {code: it for code, it in maps.items() if not code.startswith("ONE SCALE|")} == {
        "ONE UNIT": POTASSIUM,
        "ONE SCALE": SODIUM,
        "STATED|mg/dL": GLUCOSE_MASS,
    }
    assert upgraded.ids()["ONE UNIT"] == FIRST + 3
    assert ("NO MATCH", "mmol/L") in decided(upgraded, "no_match")
    assert not upgraded.call("replay").changed
    upgraded.call("undo")
    assert upgraded.snapshot() == upgraded.untouched


def test_a_new_review_by_unit_corrects_the_old_backfill_and_both_are_undone(upgraded):
    rows = (
        row("POOLED", GLUCOSE_MASS, "mg/dL"),
        row("POOLED", GLUCOSE_MOLES, "mmol/L"),
        row("ONE UNIT", SODIUM, "mmol/L"),
    )
    applied = upgraded.counted("apply", review(*rows))
    assert upgraded.concepts("measurement")[:7] == [GLUCOSE_MASS, GLUCOSE_MOLES, 0, 0, 0, 0, SODIUM]
    assert "POOLED" not in set(applied.to_review.code)

    upgraded.counted("undo")
    assert upgraded.concepts("measurement") == [it[3] for it in RESULTS]
    upgraded.counted("undo")
    assert upgraded.snapshot() == upgraded.untouched


def test_the_first_releases_apply_is_undone_with_no_replay_before(upgraded):
    assert upgraded.counted("undo").measurements_changed == 12
    assert upgraded.snapshot() == upgraded.untouched


def test_an_approval_for_every_unit_does_not_reach_a_later_unit_of_another_kind(site):
    site.apply(row("NA", SODIUM))
    site.sql("INSERT INTO measurement VALUES (8, 1, 0, 1, 'NA', 0, 'mEq/L'), (9, 1, 0, 1, 'NA', 0, 'mmol/d')")

    site.call("backfill")
    assert site.concepts()[7:9] == site.concepts("measurement")[7:9] == [SODIUM, 0]
    assert site.maps() == {"NA|*": SODIUM}
    assert site.call("replay").to_review.unit.tolist() == ["mmol/d"]

    assert site.apply(row("NA", SODIUM)).to_review.empty
    assert site.concepts()[7:9] == [SODIUM, SODIUM]


def test_an_approval_of_the_first_release_replaces_no_concept_until_it_is_made_again(upgraded):
    snomed = 4149519
    upgraded.sql(
        f"INSERT INTO concept VALUES ({snomed}, 'G', 'Measurement', 'Site', 'Lab Test', 'S', 'G', {ALWAYS}, NULL)"
    )
    upgraded.sql(f"INSERT INTO measurement VALUES (99, 1, {snomed}, 1, 'STATED', 0, 'mg/dL', 0)")
    upgraded.call("replay")
    upgraded.call("backfill")
    assert upgraded.concepts("measurement")[-1] == snomed
    upgraded.apply(row("STATED", GLUCOSE_MASS, "mg/dL", comment=""), backfill=True)
    assert upgraded.concepts("measurement")[-1] == GLUCOSE_MASS
