from pathlib import Path
from xml.etree import ElementTree

import pytest

from omop_gram import InputError
from tests.writeback.ontology import FROM_THE_DIMENSION, ONTOLOGY, I2b2Site
from tests.writeback.site import POTASSIUM, row

CHEMISTRY, PANEL, SODIUM, GLUCOSE = (f"\\Labs\\{it}\\" for it in ["Chem\\K", "Panel\\K", "Chem\\Na", "Chem\\Glu"])
ODD = "LAB:a_b%'\\\\c"
XML = "<ValueMetadata><NormalUnits>mmol/L</NormalUnits></ValueMetadata>"
TABLES = r"""
CREATE TABLE table_access (c_table_name varchar(50), c_hlevel int, c_fullname varchar(700), c_name varchar(2000));
INSERT INTO table_access VALUES ('I2B2', 0, '\Labs\', 'Laboratory'), ('ELSEWHERE', 0, '\Dx\', 'Diagnoses');
CREATE TABLE concept_dimension (
    concept_path varchar(700) PRIMARY KEY, concept_cd varchar(50), name_char varchar(2000), update_date timestamp,
    sourcesystem_cd varchar(50));
CREATE TABLE observation_fact (
    patient_num int, concept_cd varchar(50), modifier_cd varchar(100), valtype_cd varchar(50), nval_num decimal(18, 5),
    units_cd varchar(50));
INSERT INTO observation_fact VALUES
    (1, 'LAB:K', '@', 'N', 4, 'mmol/L'), (2, 'LAB:K', '@', 'N', 5, 'mmol/L'), (2, 'LAB:K2', '@', 'N', 5, 'mEq/L'),
    (1, 'LAB:G', '@', 'N', 99, 'mg/dL'), (1, 'LAB:G', '@', 'N', 5, 'mmol/L'), (3, 'LAB:a_b%''\c', '@', 'N', 1, NULL);
"""
RELEASE = f"""
INSERT INTO concept_dimension (concept_path, concept_cd) VALUES
    ('{CHEMISTRY}', 'LOINC:2823-3'), ('{PANEL}', 'LOINC:2823-3'), ('{SODIUM}', 'LOINC:2951-2'),
    ('{GLUCOSE}', 'LOINC:2345-7');
{FROM_THE_DIMENSION}
UPDATE i2b2 SET c_name = 'Potassium', c_metadataxml = '{XML}' WHERE c_fullname = '{CHEMISTRY}';
UPDATE i2b2 SET c_visualattributes = 'FA' WHERE c_fullname = '{PANEL}';
INSERT INTO i2b2 SELECT * FROM i2b2 WHERE c_fullname = '{SODIUM}';
UPDATE i2b2 SET c_synonym_cd = 'Y' WHERE {{row_id}} = (SELECT MAX({{row_id}}) FROM i2b2 WHERE c_fullname = '{SODIUM}');
"""


@pytest.fixture
def site(open_dsn):
    site = I2b2Site(open_dsn)
    site.sql(TABLES + ONTOLOGY)
    reload(site)
    return site


def reload(site):
    site.sql("DELETE FROM i2b2; DELETE FROM concept_dimension")
    site.sql(RELEASE.format(row_id="ctid" if site.is_postgres else "rowid"))


def approve(code, loinc, unit=""):
    return row(code, 0, unit, **{"ADD_INFO:loinc": f"LOINC:{loinc}"})


def folders(site):
    return {path for (path,) in site.sql("SELECT c_fullname FROM i2b2 WHERE c_visualattributes LIKE 'F%'")}


def test_every_term_of_the_loinc_code_finds_the_local_facts(site):
    before = site.snapshot()
    rows = approve("LAB:K", "2823-3", "mmol/L"), approve("LAB:K2", "2823-3"), approve(ODD, "2951-2")
    site.apply(*rows)

    assert site.facts_under("LOINC:2823-3") == dict.fromkeys([CHEMISTRY, PANEL], {"LAB:K": 2, "LAB:K2": 1})  # noqa: RUF024
    assert site.facts_under("LOINC:2951-2") == {SODIUM: {"LAB:a_b%'\\c": 1}}
    assert list(site.facts_under("LAB:K").values()) == [{"LAB:K": 2}] * 2
    assert folders(site) == {CHEMISTRY, PANEL, SODIUM}
    children = "SELECT c_basecode, c_hlevel, TRIM(c_visualattributes) FROM i2b2 WHERE c_basecode LIKE 'LAB:%' AND {}"
    assert sorted(site.sql(children.format("c_metadataxml IS NOT NULL"))) == [("LAB:K", 3, "LA"), ("LAB:K2", 3, "LA")]
    assert site.sql("SELECT DISTINCT loinc FROM omop_gram.mapped_measurement WHERE concept_cd = 'LAB:K'") == [
        ("2823-3",)
    ]
    assert site.snapshot()["observation_fact"] == before["observation_fact"]
    assert not site.apply(*rows).changed


@pytest.mark.parametrize("by_script", [False, True])
def test_a_change_moves_the_code_and_undo_restores_every_row(site, by_script):
    def run(stage, *rows):
        options = {"sql": "x.sql"} if by_script else {}
        site.apply(*rows, **options) if rows else site.call(stage, **options)
        if by_script:
            site.sql(Path("x.sql").read_text("utf-8"))
        return site.snapshot()

    start = site.snapshot()
    first = run("apply", approve("LAB:K", "2951-2"))
    run("apply", approve("LAB:K", "2823-3"))
    assert site.facts_under("LOINC:2951-2") == {SODIUM: {}}
    assert folders(site) == {CHEMISTRY, PANEL}
    assert run("undo") == first
    assert run("undo") == start


def test_replay_restores_the_children_after_a_reload(site):
    site.apply(approve("LAB:K", "2823-3"), approve("LAB:K2", "718-7"))
    before = site.snapshot()
    reload(site)
    assert site.call("replay").changed
    assert site.snapshot() == before


def test_a_loinc_code_without_a_term_gets_one_in_the_laboratory_tree(site):
    before = site.snapshot()
    site.apply(approve("LAB:K", "6298-4"))
    ((path, facts),) = site.facts_under("LOINC:6298-4").items()
    assert (path.startswith("\\Labs\\omop-gram\\"), facts) == (True, {"LAB:K": 2})
    site.call("undo")
    assert site.snapshot() == before

    site.sql("UPDATE table_access SET c_name = 'Other', c_fullname = '\\Other\\'")
    with pytest.raises(InputError, match="no term for LOINC 6298-4"):
        site.apply(approve("LAB:K", "6298-4"))


def test_a_code_in_a_mass_and_a_molar_unit_is_under_neither_term(site, caplog):
    site.apply(approve("LAB:G", "2345-7", "mg/dL"), approve("LAB:G", "14749-6", "mmol/L"))
    assert site.facts_under("LOINC:2345-7") == {GLUCOSE: {}}
    assert "stay out of the ontology, such as 'LAB:G'" in caplog.text
    by_unit = site.sql("SELECT units_cd, loinc FROM omop_gram.mapped_measurement WHERE concept_cd = 'LAB:G'")
    assert dict(by_unit) == {"mg/dL": "2345-7", "mmol/L": "14749-6"}


def test_a_term_that_does_not_query_by_path_is_named_and_left_alone(site, caplog):
    site.sql(f"UPDATE i2b2 SET c_columnname = 'concept_cd', c_operator = '=' WHERE c_fullname = '{CHEMISTRY}'")
    site.apply(approve("LAB:K", "2823-3"))
    assert f"1 term(s) will not find the local codes, such as {CHEMISTRY}" in caplog.text
    assert folders(site) == {PANEL}


def test_a_folder_stays_open_for_a_child_of_someone_else(site):
    site.apply(approve("LAB:K", "2345-7"))
    site.sql(
        f"""INSERT INTO i2b2 SELECT 3, '{GLUCOSE}x\\', 'x', 'N', 'LA', 'x', NULL, '', '', '', '', '', '', '@',
        update_date, 'SITE' FROM i2b2 WHERE c_fullname = '{GLUCOSE}'"""
    )
    site.call("undo")
    assert GLUCOSE in folders(site)
    assert site.sql("SELECT COUNT(*) FROM i2b2 WHERE c_hlevel = 3") == [(1,)]


def test_another_ledgers_codes_are_left_alone(site):
    I2b2Site(site.dsn, results_schema="second").apply(approve("LAB:K2", "6298-4"))
    before = site.snapshot()
    site.apply(approve("LAB:K", "6298-4"))
    site.call("undo")
    assert site.snapshot() == before


def test_what_i2b2_cannot_take_is_refused(site):
    site.sql(f"UPDATE i2b2 SET c_fullname = '\\{'x' * 690}\\' WHERE c_fullname = '{GLUCOSE}'")
    before = site.snapshot()
    with pytest.raises(InputError, match="700 characters"):
        site.apply(approve("LAB:K", "2345-7"))
    with pytest.raises(InputError, match="row 2: i2b2 needs a LOINC code"):
        site.apply(row("LAB:K", POTASSIUM))
    with pytest.raises(InputError, match="never rewritten"):
        site.apply(approve("LAB:K", "2823-3"), backfill=True)
    assert site.snapshot() == before


def with_glucose_in(site, term_unit, *units):
    """The site's glucose term has a unit, and LAB:S has one fact in each of the others."""
    site.sql(f"UPDATE i2b2 SET c_metadataxml = '{XML.replace('mmol/L', term_unit)}' WHERE c_fullname = '{GLUCOSE}'")
    for unit in units:
        site.sql(f"INSERT INTO observation_fact VALUES (1, 'LAB:S', '@', 'N', 1, '{unit}')")


def units_above(site, code):
    """The unit of each term whose query finds the code; None for a term that offers no query by value."""
    paths = [path for (path,) in site.sql(f"SELECT concept_path FROM concept_dimension WHERE concept_cd = '{code}'")]
    terms = site.sql("SELECT c_dimcode, c_metadataxml FROM i2b2")
    found = [xml for above, xml in terms if any(path.startswith(above) for path in paths)]
    return {xml and ElementTree.fromstring(xml).findtext(".//NormalUnits") for xml in found}


@pytest.mark.parametrize(
    ("term_unit", "units", "expected"),
    [
        ("mg/dL", ["g/L"], {None, "g/L"}),
        ("mg/dL", ["g/L", "G/l", "@"], {None, "G/l"}),
        ("mg/dL", ["<odd & unread>"], {None, "<odd & unread>"}),
        ("mg/dL", ["g/L", "mg/dL"], {None}),
        ("mmol/L", ["mEq/L"], {None, "mEq/L"}),
        ("mg/dL", ["MG/DL", "mg/100ml", "@"], {"mg/dL"}),
        ("g/L", ["mg/mL"], {"g/L"}),
    ],
)
def test_no_query_by_value_finds_numbers_of_another_scale(site, term_unit, units, expected):
    with_glucose_in(site, term_unit, *units)
    before = site.snapshot()
    site.apply(approve("LAB:S", "2345-7"))
    assert units_above(site, "LAB:S") == expected
    assert list(site.facts_under("LAB:S").values()) == [{"LAB:S": len(units)}]
    assert not site.call("replay").changed
    site.call("undo")
    assert site.snapshot() == before


def test_the_unit_of_a_folder_above_the_term_counts_too(site):
    with_glucose_in(site, "", "g/L")
    site.sql(
        rf"""INSERT INTO i2b2 VALUES (1, '\Labs\Chem\', 'Group', 'N', 'FA', NULL, '{XML.replace("mmol/L", "mg/dL")}',
        'concept_cd', 'concept_dimension', 'concept_path', 'T', 'LIKE', '\Labs\Chem\', '@', DATE '2020-01-01', 'SITE');
        UPDATE table_access SET c_name = 'All', c_fullname = '\' WHERE c_table_name = 'I2B2'"""
    )
    site.apply(approve("LAB:S", "2345-7"))
    assert units_above(site, "LAB:S") == {None, "g/L"}


def test_a_unit_that_is_approved_later_takes_the_code_away_from_the_term(site):
    with_glucose_in(site, "mg/dL", "mg/dL")
    site.apply(approve("LAB:S", "2345-7", "mg/dL"))
    assert units_above(site, "LAB:S") == {"mg/dL"}
    with_glucose_in(site, "mg/dL", "g/L")
    site.apply(approve("LAB:S", "2345-7", "g/L"))
    assert units_above(site, "LAB:S") == {None}


@pytest.mark.parametrize("approved_unit", ["", "mg/dL"])
def test_replay_takes_a_code_away_from_its_term_once_results_arrive_in_another_scale(site, approved_unit):
    with_glucose_in(site, "mg/dL", "mg/dL")
    site.apply(approve("LAB:S", "2345-7", approved_unit))
    with_glucose_in(site, "mg/dL", "g/L")
    site.call("replay")
    assert "mg/dL" not in units_above(site, "LAB:S")


def test_replay_moves_a_code_that_was_filed_below_a_term_of_another_scale(site):
    with_glucose_in(site, "", "g/L")
    site.apply(approve("LAB:S", "2345-7", "g/L"))
    site.sql("""UPDATE omop_gram.mapping_decision SET units_in_use = '["@", "g/L"]'""")  # As release 0.1.0 had it.
    with_glucose_in(site, "mg/dL")
    assert units_above(site, "LAB:S") == {None, "mg/dL"}
    site.call("replay")
    assert units_above(site, "LAB:S") == {None, "g/L"}
    assert GLUCOSE not in folders(site)


def test_i2b2s_null_is_no_second_unit(site):
    site.sql("INSERT INTO observation_fact VALUES (1, 'LAB:K', '@', 'T', NULL, '@')")
    site.apply(approve("LAB:K", "2823-3", "mmol/L"))
    assert site.facts_under("LOINC:2823-3")[CHEMISTRY] == {"LAB:K": 3}


def test_without_a_vocabulary_the_usual_unit_of_the_test_refuses_an_approval(site):
    with pytest.raises(InputError, match=r"'LAB:G', row 2: the unit 'mmol/L' contradicts LOINC 2345-7"):
        site.apply(approve("LAB:G", "2345-7") | {"comment": ""})


def test_a_long_code_is_filed_where_the_columns_were_widened_and_stops_nothing_elsewhere(site):
    long = "LAB:" + "x" * 700
    site.apply(approve(f"{long}-unused", "2823-3"), approve("LAB:K", "2823-3"))
    for table, column in [
        ("observation_fact", "concept_cd"),
        ("concept_dimension", "concept_cd"),
        ("i2b2", "c_basecode"),
    ]:
        site.sql(f"DROP VIEW IF EXISTS omop_gram.mapped_measurement; ALTER TABLE {table} ALTER {column} TYPE text")
    site.sql(f"INSERT INTO observation_fact VALUES (1, '{long}', '@', 'N', 1, 'mmol/L')")
    site.apply(approve(long, "2823-3"))
    assert site.facts_under("LOINC:2823-3")[CHEMISTRY] == {"LAB:K": 2, long: 1}
