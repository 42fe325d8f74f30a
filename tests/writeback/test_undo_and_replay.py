import pytest

from omop_gram import InputError
from omop_gram.labs.review.usagi import read_usagi
from tests.writeback.site import (
    A_UNIT,
    ALWAYS,
    BLOOD_POTASSIUM,
    FIRST,
    GLUCOSE_MASS,
    GLUCOSE_MOLES,
    POTASSIUM,
    RELEASE,
    SODIUM,
    THEIRS,
    Site,
    row,
)


def retire(site, concept_id, *successors):
    site.sql(f"UPDATE concept SET standard_concept = NULL, invalid_reason = 'U' WHERE concept_id = {concept_id}")
    for relationship, successor in successors:
        site.sql(
            f"INSERT INTO concept_relationship VALUES ({concept_id}, {successor}, '{relationship}', {ALWAYS}, NULL)"
        )


def test_undo_restores_every_table_row_for_row(site):
    states = [site.snapshot()]
    site.apply(row("K", SODIUM), row("GLU", GLUCOSE_MASS), backfill=True)
    states.append(site.snapshot())
    changing = row("K", POTASSIUM, sourceName="Renamed"), row("GLU", GLUCOSE_MOLES, "mmol/L"), row("NA", SODIUM)
    site.apply(*changing)
    site.apply(*changing)  # Changes nothing, so it is not what gets undone.

    for state in reversed(states):
        assert site.snapshot() != state
        site.call("undo")
        assert site.snapshot() == state
    assert site.concepts() == site.concepts("measurement")
    with pytest.raises(InputError, match="nothing to undo"):
        site.call("undo")


def test_an_earlier_run_can_be_undone_and_its_ids_are_not_used_again(site):
    first = site.apply(row("K", SODIUM), row("NA", SODIUM))
    site.apply(row("K", POTASSIUM))
    site.call("undo", first.run_id)
    assert site.maps() == {"K": POTASSIUM}
    with pytest.raises(InputError, match=r"undone already. These runs can be undone: 2 \(review.csv\)"):
        site.call("undo", first.run_id)
    site.apply(row("GLU", GLUCOSE_MASS), row("NA", SODIUM))
    assert site.ids() == {"K": FIRST, "NA": FIRST + 1, "GLU": FIRST + 2}


def test_undo_leaves_a_concept_that_others_have_built_on(site):
    site.apply(row("K", POTASSIUM))
    site.sql(f"INSERT INTO concept_relationship VALUES ({FIRST}, {THEIRS}, 'Is a', {ALWAYS}, NULL)")
    before = site.snapshot()
    with pytest.raises(InputError, match=f"Concept {FIRST} cannot be removed"):
        site.call("undo")
    assert site.snapshot() == before


def test_replay_after_a_reload_gives_the_same_rows(site):
    site.apply(row("NA", POTASSIUM), row("GLU", GLUCOSE_MASS, "mg/dL"))
    site.apply(row("K", POTASSIUM), row("NA", SODIUM))
    before = site.snapshot()
    assert not site.call("replay").changed

    site.empty_vocabulary()
    with pytest.raises(InputError, match="let its reload finish"):
        site.call("replay")
    site.sql(RELEASE + "; DROP VIEW omop_gram.mapped_measurement")
    assert site.call("replay").changed
    assert site.snapshot() == before
    assert site.concepts()[0] == POTASSIUM


def test_replay_needs_nothing_where_nothing_was_applied(duckdb_dsn):
    assert Site(duckdb_dsn).call("replay").summary()["status"] == "nothing to change"


def test_replay_follows_maps_to_and_holds_back_the_rest(site):
    site.apply(row("K", POTASSIUM), row("NA", SODIUM), row("GLU", GLUCOSE_MASS, "mg/dL"), backfill=True)
    site.reload()
    retire(site, POTASSIUM, ("Maps to", BLOOD_POTASSIUM))
    retire(site, SODIUM, ("Concept replaced by", GLUCOSE_MOLES))
    site.sql(f"DELETE FROM concept WHERE concept_id = {GLUCOSE_MASS}")

    replayed = site.call("replay", review="held.csv")

    assert site.maps() == {"K": BLOOD_POTASSIUM}
    assert site.concepts()[:4] == site.concepts("measurement")[:4] == [BLOOD_POTASSIUM, BLOOD_POTASSIUM, 0, 0]
    assert replayed.to_review.cause.tolist() == [
        "LOINC 2951-2 is no longer valid.",
        "LOINC 2345-7 is no longer in the vocabulary.",
    ]
    held = read_usagi("held.csv")[["sourceCode", "ADD_INFO:unit", "ADD_INFO:unitless", "mappingStatus", "conceptId"]]
    assert held.to_numpy().tolist() == [
        ["NA", "", "", "UNCHECKED", str(GLUCOSE_MOLES)],
        ["GLU", "mg/dL", "", "UNCHECKED", "0"],
    ]
    assert not site.call("replay").changed

    site.call("undo")
    assert site.ids() == {}


def test_replay_does_not_bring_back_a_rejected_candidate(duckdb_site):
    duckdb_site.apply(row("K", POTASSIUM), row("K", BLOOD_POTASSIUM, status="FLAGGED"))
    retire(duckdb_site, POTASSIUM, ("Maps to", BLOOD_POTASSIUM))
    duckdb_site.call("replay", review="held.csv")
    assert duckdb_site.maps() == {}
    assert read_usagi("held.csv")[["sourceCode", "conceptId"]].to_numpy().tolist() == [["K", "0"]]


def test_a_target_with_two_successors_is_held_until_it_is_valid_again(duckdb_site):
    duckdb_site.apply(row("K", POTASSIUM))
    retire(duckdb_site, POTASSIUM, ("Maps to", BLOOD_POTASSIUM), ("Maps to", A_UNIT))
    duckdb_site.call("replay")
    assert duckdb_site.maps() == {}
    duckdb_site.reload()
    duckdb_site.call("replay")
    assert duckdb_site.maps() == {"K": POTASSIUM}


@pytest.mark.parametrize("taker", ["the site", "another ledger"])
def test_an_id_taken_during_a_reload_is_left_to_its_new_owner(site, caplog, taker):
    site.apply(row("K", POTASSIUM))
    site.reload()
    if taker == "the site":
        site.sql(f"INSERT INTO concept VALUES ({FIRST}, 'x', 'Unit', 'Site', 'Unit', NULL, 'x', {ALWAYS}, NULL)")
        site.sql(f"INSERT INTO concept_relationship VALUES ({FIRST}, {POTASSIUM}, 'Maps to', {ALWAYS}, NULL)")
    else:
        Site(site.dsn, results_schema="second").apply(row("NA", POTASSIUM))
    theirs = site.snapshot()

    site.call("replay")
    assert site.ids()["K"] == FIRST + 1
    assert f"goes from {FIRST} to {FIRST + 1}" in caplog.text
    site.call("undo")
    assert site.snapshot() == theirs


def test_a_backfill_fills_only_unmapped_rows_and_is_undone_alone(site):
    site.apply(row("K", POTASSIUM), row("NA", SODIUM))
    before = site.snapshot()

    assert site.call("backfill").summary()["results_backfilled"] == 3
    assert site.concepts("measurement") == [POTASSIUM, POTASSIUM, SODIUM, 0, 0, 0, BLOOD_POTASSIUM, POTASSIUM]
    assert site.sql("SELECT measurement_source_concept_id FROM measurement WHERE measurement_id = 2") == [(FIRST,)]
    assert not site.call("backfill").changed

    site.call("undo")
    assert site.snapshot() == before
    assert site.sql("SELECT * FROM omop_gram.mapping_backfilled_row") == []


def test_a_backfill_says_beforehand_which_concepts_it_would_replace(duckdb_site, caplog):
    duckdb_site.apply(row("K", POTASSIUM))
    duckdb_site.call("backfill", dry_run=True)
    assert "replaces" not in caplog.text

    duckdb_site.sql("UPDATE measurement SET measurement_concept_id = 2000000777 WHERE measurement_id = 1")
    duckdb_site.call("backfill", dry_run=True)
    assert "replaces a concept that is no valid LOINC in 1 result(s), such as 2000000777 for 'K'" in caplog.text


def test_backfilled_rows_follow_a_correction_unless_someone_has_changed_them(site):
    site.apply(row("K", SODIUM), backfill=True)
    site.sql(f"UPDATE measurement SET measurement_concept_id = {BLOOD_POTASSIUM} WHERE measurement_id = 2")
    site.apply(row("K", POTASSIUM))
    assert site.concepts("measurement")[:2] == [POTASSIUM, BLOOD_POTASSIUM]
    site.apply(row("K", 0))
    assert site.concepts("measurement")[:2] == [0, BLOOD_POTASSIUM]


def test_undo_spares_a_row_that_took_a_backfilled_id_in_a_later_load(site):
    site.apply(row("K", POTASSIUM), backfill=True)
    site.sql(
        "UPDATE measurement SET measurement_source_value = 'POT', measurement_source_concept_id = 0 "
        "WHERE measurement_id = 1"
    )
    site.call("undo")
    assert site.concepts("measurement")[:2] == [POTASSIUM, None]


@pytest.mark.parametrize("then", ["backfill and undo", "apply"])
def test_rows_that_were_loaded_anew_are_no_longer_an_earlier_backfills(site, then):
    site.apply(row("K", POTASSIUM), backfill=True)
    site.sql(
        "UPDATE measurement SET measurement_concept_id = 0, measurement_source_concept_id = 0 WHERE measurement_id = 1"
    )
    reloaded = site.snapshot()["measurement"]
    if then == "apply":
        site.apply(row("NA", SODIUM))
    else:
        site.call("backfill")
        assert site.concepts("measurement")[0] == POTASSIUM
        site.call("undo")
    assert site.snapshot()["measurement"] == reloaded


def test_a_backfill_that_could_not_be_undone_is_refused(duckdb_site):
    with pytest.raises(InputError, match="another database"):
        Site(duckdb_site.dsn, results_dsn="duckdb:///results.duckdb").apply(row("K", POTASSIUM), backfill=True)
    duckdb_site.sql("UPDATE measurement SET measurement_id = 1 WHERE measurement_id = 7")
    with pytest.raises(InputError, match="repeated"):
        duckdb_site.apply(row("K", POTASSIUM), backfill=True)
    assert duckdb_site.ids() == {}
