"""The ETL drops, renames, reloads and rebuilds what write-back stands on."""

import time
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from omop_gram import InputError
from tests.writeback import test_i2b2
from tests.writeback.ontology import ONTOLOGY, I2b2Site
from tests.writeback.site import (
    BLOOD_POTASSIUM,
    FIRST,
    POTASSIUM,
    RETIRED,
    SODIUM,
    THEIRS,
    review,
    row,
)

DANGLING = """SELECT measurement_id FROM measurement WHERE measurement_source_concept_id NOT IN
    (SELECT concept_id FROM concept)"""
RETYPED = """measurement_id, CAST(measurement_concept_id AS bigint) AS measurement_concept_id, 1 AS added,
    CAST(measurement_source_value AS varchar(99)) AS measurement_source_value, measurement_source_concept_id"""


@pytest.mark.parametrize(("rows", "by_script"), [("*", False), (RETYPED, False), (RETYPED, True)], ids=[*"abc"])
def test_the_view_moves_to_a_measurement_table_that_was_built_anew(site, rows, by_script):
    site.apply(row("K", POTASSIUM))
    shown = site.concepts()
    if site.is_postgres:
        site.sql("GRANT SELECT ON omop_gram.mapped_measurement TO PUBLIC")
    site.rebuild("measurement", rows)

    site.call("replay", sql="x.sql" if by_script else None, dry_run=by_script)
    if by_script:
        site.run_script()

    site.sql("DROP TABLE measurement_1")
    assert site.concepts() == shown
    assert not site.call("replay").changed
    if site.is_postgres:
        assert site.sql("SELECT has_table_privilege('public', 'omop_gram.mapped_measurement', 'SELECT')") == [(True,)]


def test_the_view_moves_to_a_vocabulary_that_was_swapped_in_from_another_schema(postgres_site):
    postgres_site.apply(row("K", POTASSIUM))
    postgres_site.sql(
        f"""CREATE SCHEMA earlier; ALTER TABLE concept SET SCHEMA earlier;
        CREATE TABLE concept AS SELECT * FROM earlier.concept;
        UPDATE concept SET vocabulary_id = 'None' WHERE concept_id = {THEIRS}"""
    )
    assert postgres_site.call("replay").changed
    assert postgres_site.concepts()[6] == POTASSIUM


@pytest.mark.parametrize("table", ["observation_fact", "i2b2"])
def test_the_view_moves_to_i2b2s_facts_and_terms(open_dsn, table):
    site = I2b2Site(open_dsn)
    site.sql(test_i2b2.TABLES + ONTOLOGY)
    test_i2b2.reload(site)
    site.apply(test_i2b2.approve("LAB:K", "2823-3"))
    site.rebuild(table)

    site.call("replay")

    site.sql(f"DROP TABLE {table}_1")
    assert site.sql("SELECT loinc FROM omop_gram.mapped_measurement WHERE loinc <> ''") == [("2823-3",)] * 2


def test_replay_counts_the_results_that_a_rebuild_has_left_without_their_backfill(site, caplog):
    site.sql("CREATE TABLE as_loaded AS SELECT * FROM measurement")
    site.apply(row("K", POTASSIUM), backfill=True)
    site.sql("ALTER TABLE measurement RENAME TO earlier; ALTER TABLE as_loaded RENAME TO measurement")

    assert site.counted("replay").summary()["results_to_backfill"] == 2
    assert "`map-labs backfill` fills them" in caplog.text
    assert site.counted("backfill").measurements_changed == 2


def test_backfilled_rows_do_not_follow_into_a_table_whose_ids_repeat(duckdb_site):
    duckdb_site.apply(row("K", POTASSIUM), backfill=True)
    duckdb_site.sql("UPDATE measurement SET measurement_id = 1 WHERE measurement_id = 3")
    with pytest.raises(InputError, match="cannot be told apart"):
        duckdb_site.apply(row("K", BLOOD_POTASSIUM))


def test_undo_after_a_dropped_results_schema_keeps_the_concept_that_measurements_point_to(site, caplog):
    rows = row("K", POTASSIUM), row("NOT IN USE", SODIUM), row("x" * 60, SODIUM)
    site.apply(*rows, backfill=True)
    written = site.snapshot()
    site.sql("DROP SCHEMA omop_gram CASCADE")
    site.apply(*rows, backfill=True)
    assert site.snapshot() == written

    site.counted("undo")
    assert (site.ids(), site.maps(), site.sql(DANGLING)) == ({"K": FIRST}, {}, [])
    assert "1 local concept(s) stay" in caplog.text

    site.apply(row("K", POTASSIUM, "mmol/L"))
    assert site.ids() == {f"K|{FIRST}": FIRST, "K": FIRST + 3}
    site.sql(f"UPDATE measurement SET measurement_source_concept_id = 0 WHERE measurement_source_concept_id = {FIRST}")
    site.call("replay")
    assert site.ids() == {"K": FIRST + 3}


def test_a_backfill_corrects_what_is_no_valid_loinc_and_each_command_counts_its_rows(site):
    site.sql(f"UPDATE measurement SET measurement_concept_id = {RETIRED} WHERE measurement_id = 3")
    site.sql(f"UPDATE measurement SET measurement_concept_id = {THEIRS} WHERE measurement_id = 1")
    before = site.snapshot()

    applied = site.counted("apply", review(row("K", POTASSIUM), row("NA", SODIUM)), backfill=True)
    assert (applied.measurements_changed, applied.results_remapped) == (3, 4)
    assert site.concepts("measurement") == [POTASSIUM, POTASSIUM, SODIUM, 0, 0, 0, BLOOD_POTASSIUM, POTASSIUM]

    site.sql(f"UPDATE concept SET invalid_reason = 'D' WHERE concept_id = {SODIUM}")
    assert site.counted("replay").measurements_changed == 1
    site.sql(f"UPDATE concept SET invalid_reason = NULL WHERE concept_id = {SODIUM}")
    assert site.counted("replay").measurements_changed == 1
    assert site.counted("undo").measurements_changed == 3
    assert site.snapshot() == before


@pytest.mark.parametrize("emptying", ["TRUNCATE {}", "DELETE FROM {}"])
def test_replay_waits_for_an_open_reload_and_writes_nothing_twice(postgres_site, emptying):
    postgres_site.apply(row("K", POTASSIUM))
    whole, tables = postgres_site.snapshot(), ["concept_relationship", "source_to_concept_map"]
    for table in tables:
        postgres_site.sql(f"CREATE TABLE saved_{table} AS SELECT * FROM {table}")
    postgres_site.sql("DELETE FROM source_to_concept_map")  # So that the reload's rows are new to any snapshot.
    is_waiting = "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"

    with ThreadPoolExecutor() as thread, psycopg.connect(postgres_site.dsn) as etl:
        for table in tables:
            etl.execute(f"{emptying.format(table)}; INSERT INTO {table} SELECT * FROM saved_{table}")
        replay = thread.submit(postgres_site.call, "replay")
        while not (replay.done() or postgres_site.sql(is_waiting)):
            time.sleep(0.05)

    assert not replay.result().changed
    assert postgres_site.snapshot() == whole
