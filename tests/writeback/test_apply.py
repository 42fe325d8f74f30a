from datetime import date, datetime
from pathlib import Path

import pytest

import omop_gram
from omop_gram import InputError
from omop_gram.db import Database
from omop_gram.warehouse.writeback import ledger
from tests.support import write_rows
from tests.writeback.site import (
    A_UNIT,
    ALWAYS,
    BLOOD_POTASSIUM,
    FIRST,
    GLUCOSE_MASS,
    GLUCOSE_MOLES,
    NOT_STANDARD,
    POTASSIUM,
    RETIRED,
    SODIUM,
    THEIRS,
    Site,
    row,
)

LEDGER = ["omop_gram.mapping_step", "omop_gram.mapping_decision", "omop_gram.lab_mapping"]
START, END = date(1970, 1, 1), date(2099, 12, 31)


def decisions(site):
    with omop_gram.connect(site.dsn) as warehouse:
        return {tuple(it) for it in ledger.decisions(warehouse).to_numpy().tolist()}


def test_one_approval_adds_exactly_these_rows(site):
    before = site.snapshot()
    site.apply(row("K", POTASSIUM, "mmol/L"))
    after = site.snapshot()

    assert not any(before[table] - after[table] for table in before)
    added = {table: sorted((after[table] - before[table]).elements()) for table in before}
    assert [(it[0], it[4]) for it in added.pop("vocabulary")] == [("omop-gram", 0)]
    assert added == {
        "concept": [(FIRST, "Name of K", "Measurement", "omop-gram", "Undefined", None, "K", START, END, None)],
        "concept_relationship": [
            (POTASSIUM, FIRST, "Mapped from", START, END, None),
            (FIRST, POTASSIUM, "Maps to", START, END, None),
        ],
        "source_to_concept_map": [("K", FIRST, "omop-gram", "Name of K", POTASSIUM, "LOINC", START, END, None)],
        "measurement": [],
    }


def test_applying_twice_changes_nothing(site):
    rows = row("K", POTASSIUM), row("NA", 0), row("GLU", SODIUM, "mg/dL", "FLAGGED")
    site.apply(*rows)
    once = site.snapshot(*LEDGER)
    assert not site.apply(*rows).changed
    assert site.snapshot(*LEDGER) == once


def test_the_view_goes_by_source_code_and_unit(site):
    site.apply(row("K", POTASSIUM), row("NA", SODIUM, "mmol/L"), row("GLU", GLUCOSE_MASS, "mg/dL"))
    # The seventh is the code K of another system. The last was mapped wrongly, and the approval corrects it.
    assert site.concepts() == [POTASSIUM, POTASSIUM, SODIUM, GLUCOSE_MASS, 0, 0, BLOOD_POTASSIUM, SODIUM]
    sources = "SELECT measurement_source_concept_id FROM omop_gram.mapped_measurement WHERE measurement_id IN (1, 7)"
    assert sorted(site.sql(sources)) == [(THEIRS,), (FIRST,)]


def test_a_mass_and_a_molar_unit_get_two_targets_and_neither_gets_the_bare_code(site):
    site.apply(row("GLU", GLUCOSE_MASS, "mg/dL"))
    assert site.maps() == {"GLU|mg/dL": GLUCOSE_MASS}
    site.apply(row("GLU", GLUCOSE_MOLES, "mmol/L"))
    assert site.maps() == {"GLU|mg/dL": GLUCOSE_MASS, "GLU|mmol/L": GLUCOSE_MOLES}
    assert site.concepts()[3:5] == [GLUCOSE_MASS, GLUCOSE_MOLES]


def test_a_unit_of_its_own_comes_before_every_unit(site, caplog):
    site.apply(row("GLU", GLUCOSE_MASS))
    assert "maps mg/dL and mmol/L" in caplog.text
    assert site.maps() == {"GLU": GLUCOSE_MASS}
    site.apply(row("GLU", 0, "mmol/L"))
    assert site.maps() == {"GLU|*": GLUCOSE_MASS}
    assert site.concepts()[3:5] == [GLUCOSE_MASS, 0]


def test_a_later_row_without_a_unit_corrects_every_unit_that_its_file_does_not_name(duckdb_site):
    molar = row("GLU", GLUCOSE_MOLES, "mmol/L")
    duckdb_site.apply(row("GLU", SODIUM, "mg/dL"), molar)
    duckdb_site.apply(row("GLU", GLUCOSE_MASS), molar)
    assert duckdb_site.concepts()[3:5] == [GLUCOSE_MASS, GLUCOSE_MOLES]
    assert SODIUM not in duckdb_site.maps().values()


def test_a_flag_without_a_unit_retires_its_target_in_every_unit(duckdb_site):
    duckdb_site.apply(row("GLU", GLUCOSE_MASS, "mg/dL"), row("GLU", GLUCOSE_MOLES, "mmol/L"))
    duckdb_site.apply(row("GLU", GLUCOSE_MASS, status="FLAGGED"))
    assert duckdb_site.maps() == {"GLU|mmol/L": GLUCOSE_MOLES}


@pytest.mark.parametrize("in_one_file", [False, True])
def test_a_row_without_a_unit_spares_the_unit_that_its_target_was_rejected_for(duckdb_site, in_one_file):
    flag = row("GLU", GLUCOSE_MASS, "mmol/L", "FLAGGED")
    duckdb_site.apply(row("GLU", GLUCOSE_MOLES, "mmol/L"), *[flag] * (not in_one_file))
    duckdb_site.apply(row("GLU", GLUCOSE_MASS), *[flag] * in_one_file)
    assert duckdb_site.concepts()[3:5] == [GLUCOSE_MASS, GLUCOSE_MOLES]


def test_a_correction_in_the_only_unit_takes_over_the_bare_code(site):
    site.apply(row("NA", POTASSIUM))
    before = site.snapshot()
    site.apply(row("NA", SODIUM, "mmol/L"))
    assert site.maps() == {"NA": SODIUM, "NA|*": POTASSIUM}
    site.call("undo")
    assert site.snapshot() == before


@pytest.mark.parametrize("later", [row("K", POTASSIUM), row("K", SODIUM, status="FLAGGED")])
def test_an_old_file_that_overrules_a_later_decision_is_pointed_out(duckdb_site, caplog, later):
    old = row("K", SODIUM, statusSetOn=1700000000000)
    duckdb_site.apply(old)
    duckdb_site.apply(later | {"statusSetOn": 1700000001000})
    assert "overrule" not in caplog.text
    duckdb_site.apply(old, dry_run=True)
    assert "1 approved row(s) overrule a later decision, such as row 2, 'K'" in caplog.text


def test_two_systems_can_share_a_code(duckdb_site):
    duckdb_site.sql(f"UPDATE concept SET standard_concept = 'S' WHERE concept_id = {THEIRS}")  # So it maps to no other.
    duckdb_site.sql("DELETE FROM source_to_concept_map")
    duckdb_site.apply(row("K", POTASSIUM), row("K", SODIUM, **{"ADD_INFO:source": "Site"}))
    assert duckdb_site.maps() == {"K": POTASSIUM, "Site:K": SODIUM}
    assert duckdb_site.concepts()[::6] == [POTASSIUM, SODIUM]


def test_a_changed_mapping_keeps_its_id_and_retires_the_old_rows(site):
    site.apply(row("K", SODIUM), row("NA", SODIUM))
    site.apply(row("K", POTASSIUM), row("NA", SODIUM, status="FLAGGED"))

    assert site.ids() == {"K": FIRST, "NA": FIRST + 1}
    assert site.maps() == {"K": POTASSIUM}
    ((today,),) = site.sql("SELECT CAST(recorded_at AS date) FROM omop_gram.mapping_step WHERE step = 2")
    ended = "SELECT {}, invalid_reason, valid_end_date FROM {} WHERE invalid_reason IS NOT NULL"
    assert set(site.sql(ended.format("concept_id_1, concept_id_2", "concept_relationship"))) == {
        (*link, reason, today)
        for local, reason in [(FIRST, "U"), (FIRST + 1, "D")]
        for link in [(local, SODIUM), (SODIUM, local)]
    }
    assert set(site.sql(ended.format("source_code", "source_to_concept_map"))) == {
        ("K", "U", today),
        ("NA", "D", today),
    }


def test_only_approved_rows_are_written(site):
    confident = {"ADD_INFO:confidence": "confident", "ADD_INFO:saved_target": f"LOINC:2951-2 concept:{SODIUM}"}
    rows = [
        row("K", POTASSIUM),
        row("NA", SODIUM, status="UNCHECKED", **confident, **{"ADD_INFO:loinc": "LOINC:2951-2"}),
        row("GLU", GLUCOSE_MASS, "mg/dL", "AUTO_MAPPED_TO_1"),
        row("GLU", RETIRED, "mmol/L", "UNCHECKED"),
        row("00123", 0),
    ]
    site.apply(*rows)
    assert site.maps() == {"K": POTASSIUM}
    site.apply(*rows, accept_confident=True)
    assert site.maps() == {"K": POTASSIUM, "NA": SODIUM}


@pytest.mark.parametrize(
    ("earlier", "expected"),
    [
        (row("K", BLOOD_POTASSIUM), {"K": BLOOD_POTASSIUM}),
        (row("K", 0, "mmol/L"), {}),
        (row("K", POTASSIUM, status="FLAGGED"), {}),
    ],
)
def test_a_proposal_never_overrules_a_person(duckdb_site, earlier, expected):
    proposal = {
        "ADD_INFO:confidence": "confident",
        "ADD_INFO:loinc": "LOINC:2823-3",
        "ADD_INFO:saved_target": f"LOINC:2823-3 concept:{POTASSIUM}",
    }
    duckdb_site.apply(earlier)
    duckdb_site.apply(row("K", POTASSIUM, "mmol/L", "UNCHECKED", **proposal), accept_confident=True)
    assert duckdb_site.maps() == expected


def test_a_rejected_candidate_and_a_decided_code_are_not_proposed_again(duckdb_site):
    def candidates():
        with omop_gram.connect(duckdb_site.dsn) as warehouse:
            proposed = omop_gram.map_labs(warehouse, codes=write_rows(Path("codes.csv"), codes)).candidates
        return set(zip(proposed.code, proposed.concept_id, strict=True))

    codes = [{"code": "K", "name": "Potassium", "unit": "mmol/L"}, {"code": "NA", "name": "Sodium", "unit": "mmol/L"}]
    assert {("K", POTASSIUM), ("K", BLOOD_POTASSIUM), ("NA", SODIUM)} <= candidates()
    duckdb_site.apply(row("K", POTASSIUM, "mmol/L", "FLAGGED"), row("NA", 0))
    left = candidates()
    assert ("K", BLOOD_POTASSIUM) in left
    assert not left & {("K", POTASSIUM), ("NA", SODIUM)}


def test_the_ledger_says_who_when_why_and_against_which_vocabulary(site):
    signed = {"statusSetBy": "reviewer 1", "statusSetOn": 1700000000000, "ADD_INFO:evidence": "same name"}
    site.apply(row("K", POTASSIUM, **signed), row("NA", 0, "mmol/L"), row("GLU", SODIUM, "mg/dL", "FLAGGED"))

    assert site.sql(
        "SELECT decided_by, decided_at, evidence, vocabulary_version FROM omop_gram.mapping_decision WHERE code = 'K'"
    ) == [("reviewer 1", datetime(2023, 11, 14, 22, 13, 20), "same name", "v5.0 27-FEB-26")]
    assert decisions(site) == {
        ("", "K", None, "2823-3", POTASSIUM, "approved"),
        ("", "NA", "mmol/L", "", 0, "no_match"),
        ("", "GLU", "mg/dL", "2951-2", SODIUM, "rejected"),
    }


def test_one_message_names_every_faulty_row_and_nothing_is_written(site):
    faults = [
        (row("A", RETIRED), f"no longer valid. The vocabulary points to {SODIUM}"),
        (row("B", NOT_STANDARD), "not a standard concept"),
        (row("C", A_UNIT), "in the domain Unit"),
        (row("D", 12345), "concept 12345 is not in the warehouse's vocabulary"),
        (row("E", 0, **{"ADD_INFO:loinc": "Mar-23"}), "took it for a date"),
        (row("F", 0, **{"ADD_INFO:loinc": "2823-4"}), "check digit"),
        (row("G", 0, **{"ADD_INFO:loinc": "718-7"}), "LOINC 718-7 is not in the warehouse's vocabulary"),
        (row("H", SODIUM, **{"ADD_INFO:loinc": "2823-3"}), "also says LOINC 2823-3"),
        (row("I", "3.02E+06"), "a spreadsheet rounded it"),
        (row("J", SODIUM, status="OK"), "mappingStatus is 'OK'"),
        (row("123", SODIUM), "some have '00123'"),
        (row("1.23E+11", SODIUM), "a spreadsheet rounded it"),
        (row("GLU", GLUCOSE_MASS, "MG/DL"), "some have 'mg/dL'"),
        (row("K", SODIUM), "another target in row 2"),
    ]
    before = site.snapshot()
    with pytest.raises(InputError, match="nothing was changed") as refusal:
        site.apply(row("K", POTASSIUM), *(it for it, _ in faults))

    _, rival, *lines, _ = str(refusal.value).splitlines()
    assert rival.startswith("  'K', row 2: ")
    for number, (line, (faulty, cause)) in enumerate(zip(lines, faults, strict=True), 3):
        assert line.startswith(f"  {faulty['sourceCode']!r}")
        assert f", row {number}: " in line
        assert cause in line
    assert site.snapshot() == before
    assert not decisions(site)


@pytest.mark.parametrize("written", ["50,971", "50.971", "50\xa0971"])
def test_a_code_that_was_formatted_as_a_number_is_refused(duckdb_site, written):
    duckdb_site.sql("UPDATE measurement SET measurement_source_value = '50971' WHERE measurement_id = 1")
    with pytest.raises(InputError, match=r"row 2: .*some have '50971'"):
        duckdb_site.apply(row(written, POTASSIUM))


def test_a_code_that_was_held_as_a_float_is_read_without_its_decimal(duckdb_site):
    duckdb_site.sql("UPDATE measurement SET measurement_source_value = '50971' WHERE measurement_id = 1")
    duckdb_site.apply(row("50971.0", POTASSIUM))
    assert duckdb_site.maps() == {"50971": POTASSIUM}


def test_taken_ids_are_passed_over(site):
    site.sql(f"INSERT INTO concept VALUES ({FIRST}, 'x', 'Unit', 'Site', 'Unit', NULL, 'x', {ALWAYS}, NULL)")
    site.apply(row("K", POTASSIUM))
    site.apply(row("NA", SODIUM), first_id=THEIRS)
    assert site.ids() == {"K": FIRST + 1, "NA": THEIRS + 1}
    with pytest.raises(InputError, match="Too few concept ids"):
        site.apply(row("A", SODIUM), row("B", SODIUM), first_id=2**31 - 1)


@pytest.mark.parametrize(
    "holding",
    [
        f"UPDATE measurement SET measurement_source_concept_id = {FIRST} WHERE measurement_id = 6",
        f"UPDATE source_to_concept_map SET source_concept_id = {FIRST}",
    ],
)
def test_an_id_that_is_in_use_without_its_concept_is_passed_over(duckdb_site, holding):
    duckdb_site.sql(holding)
    duckdb_site.apply(row("K", POTASSIUM))
    assert duckdb_site.ids() == {"K": FIRST + 1}


def test_a_code_of_fifty_characters_fits_in_two_units(site):
    code = "é" * 50
    site.apply(row(code, GLUCOSE_MASS, "mg/dL", sourceName="n" * 300), row(code, GLUCOSE_MOLES, "mmol/L"))
    assert site.maps() == {f"{code[:39]}|{FIRST}": GLUCOSE_MASS, f"{code[:39]}|{FIRST + 1}": GLUCOSE_MOLES}


@pytest.mark.parametrize("by_script", [False, True])
def test_quotes_markup_and_sql_in_names_stay_text(site, by_script):
    texts = ["'); DROP TABLE concept; --", '<b>"x"</b> & {{ y }}', "100% :a $$ %s\n-- µ; \\' /*"]
    rows = [row(text.replace("\\", "\\\\"), SODIUM, sourceName=text.replace("\\", "\\\\")) for text in texts]
    done = site.apply(*rows, sql="x.sql" if by_script else None)
    if by_script:
        site.sql(Path(done.script).read_text("utf-8"))
    names = site.sql("SELECT concept_code, concept_name FROM concept WHERE vocabulary_id = 'omop-gram'")
    assert sorted(names) == sorted(zip(texts, texts, strict=True))


def test_without_source_to_concept_map_that_table_is_skipped(site, caplog):
    site.sql("DROP TABLE source_to_concept_map")
    site.apply(row("K", POTASSIUM))
    assert site.ids() == {"K": FIRST}
    assert "no source_to_concept_map" in caplog.text


def test_tables_in_upper_case_and_in_schemas_of_their_own(postgres_site):
    postgres_site.sql(
        """CREATE SCHEMA "Vocab"; ALTER TABLE concept RENAME concept_name TO "CONCEPT_NAME";
        ALTER TABLE measurement RENAME measurement_concept_id TO "MEASUREMENT_CONCEPT_ID";
        ALTER TABLE measurement RENAME TO "MEASUREMENT";"""
        + "".join(f'ALTER TABLE {table} SET SCHEMA "Vocab";' for table in Site.tables[:-1])
    )
    site = Site(postgres_site.dsn, vocabulary_schema="Vocab")
    site.apply(row("K", POTASSIUM), backfill=True)
    site.apply(row("K", POTASSIUM, sourceName="Renamed"))
    assert site.sql(f'SELECT "CONCEPT_NAME" FROM "Vocab".concept WHERE concept_id = {FIRST}') == [("Renamed",)]
    assert site.sql('SELECT "MEASUREMENT_CONCEPT_ID" FROM "MEASUREMENT" WHERE measurement_id = 1') == [(POTASSIUM,)]


def test_the_view_outlives_a_change_of_the_files_name(duckdb_site, tmp_path):
    duckdb_site.apply(row("K", POTASSIUM))
    moved = (tmp_path / "warehouse.duckdb").rename(tmp_path / "moved.duckdb")
    assert Site(f"duckdb:///{moved}").concepts()[0] == POTASSIUM


def test_a_view_of_someone_else_is_not_replaced(duckdb_site):
    duckdb_site.sql("CREATE SCHEMA omop_gram; CREATE VIEW omop_gram.mapped_measurement AS SELECT 1 AS one")
    with pytest.raises(InputError, match="not made by omop-gram"):
        duckdb_site.apply(row("K", POTASSIUM))


def test_a_second_ledger_adopts_the_same_mapping_and_refuses_another(duckdb_site):
    duckdb_site.apply(row("K", POTASSIUM))
    before = duckdb_site.snapshot()
    second = Site(duckdb_site.dsn, results_schema="second")
    with pytest.raises(InputError, match="this ledger did not write"):
        second.apply(row("K", SODIUM))
    second.apply(row("K", POTASSIUM))
    assert duckdb_site.snapshot() == before


def test_the_number_of_statements_does_not_grow_with_the_file(site, monkeypatch):
    def statements(n_rows, target):
        sent = []
        with monkeypatch.context() as patch:
            for name in ("execute", "batches", "insert"):
                real = getattr(Database, name)
                patch.setattr(Database, name, lambda *a, real=real, **k: sent.append(1) or real(*a, **k))
            site.apply(*(row(f"{n_rows}_{n}", target) for n in range(n_rows)))
        return len(sent)

    statements(1, SODIUM)
    assert statements(2, SODIUM) == statements(1000, SODIUM)
    assert statements(2, POTASSIUM) == statements(1000, POTASSIUM)
    assert len(site.maps()) == 1003
