import pytest

from omop_gram import InputError
from tests.writeback.site import (
    ALWAYS,
    FIRST,
    GLUCOSE_MASS,
    GLUCOSE_MOLES,
    POTASSIUM,
    SODIUM,
    Site,
    review,
    row,
)

FIRST_FILE = row("K", SODIUM), row("GLU", GLUCOSE_MASS)
SECOND_FILE = row("K", POTASSIUM), row("GLU", GLUCOSE_MOLES, "mmol/L"), row("NA", SODIUM)


@pytest.fixture
def analyst(postgres_site):
    """The same warehouse through an account that may only read it, but has a schema of its own."""
    name = postgres_site.dsn.rpartition("/")[2]
    postgres_site.sql(
        f"""CREATE ROLE {name} LOGIN; GRANT SELECT ON ALL TABLES IN SCHEMA public TO {name};
        CREATE SCHEMA omop_gram AUTHORIZATION {name}"""
    )
    return Site(postgres_site.dsn.replace("postgres@", f"{name}@"))


def test_a_dry_run_prints_the_difference_and_leaves_no_trace(site, cli):
    before = site.snapshot()
    printed = cli("map-labs", "apply", review(*FIRST_FILE), "--dry-run", "--dsn", site.dsn).stdout
    assert "LOINC 2951-2 Sodium" in printed
    assert ["concept_relationship", "4", "0", "0"] in [line.split() for line in printed.splitlines()]
    assert site.snapshot() == before
    assert site.sql("SELECT * FROM information_schema.tables WHERE table_schema = 'omop_gram'") == []


@pytest.mark.parametrize("dry_run", [False, True])
def test_scripts_have_the_same_effect_as_the_commands(site, tmp_path, dry_run):
    direct = Site(f"duckdb:///{tmp_path / 'direct.duckdb'}").create()
    steps = [
        ("apply", [review(*FIRST_FILE, name="first.csv")], {"backfill": True}),
        ("apply", [review(*SECOND_FILE, name="second.csv")], {}),
        ("undo", [], {}),
    ]
    for stage, arguments, options in steps:
        before = site.snapshot()
        site.call(stage, *arguments, sql="x.sql", dry_run=dry_run, **options)
        assert site.snapshot() == before
        site.run_script()
        site.run_script()
        direct.call(stage, *arguments, **options)
        assert site.snapshot("omop_gram.mapped_measurement") == direct.snapshot("omop_gram.mapped_measurement")
    assert not site.call("replay").changed


def test_a_script_that_was_overtaken_stops(site):
    site.apply(*FIRST_FILE, sql="x.sql")
    site.sql(f"INSERT INTO concept VALUES ({FIRST}, 'x', 'Unit', 'Site', 'Unit', NULL, 'x', {ALWAYS}, NULL)")
    before = site.snapshot("omop_gram.mapping_step")
    with pytest.raises(Exception, match="a key in concept was taken"):
        site.run_script()
    assert site.snapshot("omop_gram.mapping_step") == before

    site.apply(*SECOND_FILE)
    with pytest.raises(Exception, match="a key in mapping_step was taken"):
        site.run_script()
    site.call("undo")
    with pytest.raises(Exception, match="mappings were changed since"):
        site.run_script()


def test_the_script_never_takes_the_place_of_the_review(duckdb_site):
    with pytest.raises(InputError, match="would be overwritten"):
        duckdb_site.apply(*FIRST_FILE, sql="review.csv")


def test_an_account_without_rights_is_told_so_and_hands_a_script_to_the_dba(postgres_site, analyst):
    before = postgres_site.snapshot()
    with pytest.raises(InputError, match=r"lacks the rights to INSERT on vocabulary, INSERT on concept.*--sql"):
        analyst.apply(*FIRST_FILE)
    assert postgres_site.snapshot() == before

    analyst.apply(*FIRST_FILE, sql="x.sql")
    postgres_site.run_script()
    assert analyst.maps() == {"K": SODIUM, "GLU": GLUCOSE_MASS}
    assert analyst.concepts()[0] == SODIUM
    assert not analyst.call("replay").changed


def test_with_results_elsewhere_the_ledger_is_kept_as_the_script_is_written(postgres_site, analyst):
    analyst.settings = {"results_dsn": "duckdb:///results.duckdb"}
    analyst.apply(*FIRST_FILE, sql="x.sql")
    postgres_site.run_script()
    applied = postgres_site.snapshot()
    assert not analyst.call("replay").changed

    postgres_site.reload()
    analyst.call("replay", sql="x.sql")
    postgres_site.run_script()
    assert postgres_site.snapshot() == applied


def test_a_row_that_a_foreign_key_needs_is_named(postgres_site):
    postgres_site.sql("DELETE FROM relationship WHERE relationship_id = 'Mapped from'")
    before = postgres_site.snapshot()
    with pytest.raises(InputError, match=r"Nothing was changed.*'Mapped from'"):
        postgres_site.apply(*FIRST_FILE)
    assert postgres_site.snapshot() == before
