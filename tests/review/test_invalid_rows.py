"""What `apply` refuses, and what it does with those rows when told to go on."""

from pathlib import Path

import pandas as pd
import pytest

from omop_gram import InputError
from omop_gram.labs.review.contradictions import measured_by
from omop_gram.labs.review.usagi import read_usagi
from tests.writeback.site import ALWAYS, GLUCOSE_MASS, GLUCOSE_MOLES, POTASSIUM, RETIRED, SODIUM, Site, review
from tests.writeback.site import row as row_with_unit_meant


def row(*cells, **more):
    return row_with_unit_meant(*cells, **{"comment": ""} | more)


@pytest.mark.parametrize(
    ("name", "wrong", "right"),
    [
        ("Creatinine [Mass/volume] in Serum", ["µmol/l", "mEq/L", "U/L", "%", "mg/24h"], ["mg/dL", "g/l", "mg%", "?"]),
        ("Creatinine [Moles/volume] in Serum", ["mg/dL", "10*9/L", "mg"], ["umol/L", "µmol", "mEq/L", ""]),
        ("Monocytes [#/volume] in Blood", ["%", "g/L{a}", "/hpf"], ["K/uL", "G/L", "e9/l", "/mm3"]),
        ("Monocytes [Number fraction] in Blood", ["10*9/L"], ["%", "fraction"]),
        ("Albumin/Creatinine [Mass Ratio] in Urine", ["mg/mmol", "mg/L"], ["mg/g", "ug/mg creat"]),
        ("Renin [Enzymatic activity/volume] in Plasma", ["ng/L"], ["U/L", "ukat/L", "ng/mL/h"]),
        ("MCHC [Mass/volume] in Red Blood Cells", ["mmol/L"], ["%", "g/dL"]),
        ("Body [Temperature] in Patient", ["mmHg"], ["Cel", "°C", "[degF]"]),
        ("Glucose [Presence] in Urine", [], ["mg/dL", "mmol/L"]),
        ("A name that gives no property", [], ["mg/dL", "%"]),
    ],
)
def test_which_units_rule_out_a_test(name, wrong, right):
    (measured,) = measured_by(pd.DataFrame({"loinc": ["0-0"], "concept_name": name, "property": ""})).values()
    assert list(filter(measured.rules_out, wrong + right)) == wrong


def test_loincs_own_example_units_are_very_seldom_ruled_out(shared):
    table = pd.read_csv(shared / "data/loinc/Loinc.csv.gz", dtype=str).dropna(subset="EXAMPLE_UCUM_UNITS")
    table = table[table.COMMON_TEST_RANK.astype(float) > 0]
    # Under made-up codes, so that the usual units that ship cannot vouch for them.
    concepts = {"loinc": "x" + table.LOINC_NUM, "concept_name": table.LONG_COMMON_NAME, "property": table.PROPERTY}
    measured = measured_by(pd.DataFrame(concepts))
    units = table.set_index("LOINC_NUM").EXAMPLE_UCUM_UNITS.str.split(";").explode()
    assert len(units) > 1000
    assert sum(measured[f"x{loinc}"].rules_out(unit) for loinc, unit in units.items()) < 0.005 * len(units)


def test_an_approval_that_its_unit_contradicts_needs_a_word_in_the_comment(site):
    before = site.snapshot()
    with pytest.raises(InputError, match=r"'GLU' in 'mmol/L', row 2: .* mass concentration.* unit-ok in the comment"):
        site.apply(row("GLU", GLUCOSE_MASS, "mmol/L", comment="is the unit ok?"), backfill=True)
    assert site.snapshot() == before
    site.apply(row("GLU", GLUCOSE_MASS, "mmol/L", comment="Mislabelled by the analyser. Unit-OK"))
    assert site.concepts()[3:5] == [0, GLUCOSE_MASS]


def test_a_row_without_a_unit_answers_for_the_units_that_no_other_row_takes(site):
    with pytest.raises(InputError, match=r"'GLU', row 2: the unit 'mmol/L' contradicts .* a row of its own"):
        site.apply(row("GLU", GLUCOSE_MASS))
    site.apply(row("GLU", GLUCOSE_MASS), row("GLU", GLUCOSE_MOLES, "mmol/L"))
    assert site.concepts()[3:5] == [GLUCOSE_MASS, GLUCOSE_MOLES]


def test_the_vocabulary_gives_the_property_that_a_name_leaves_out(duckdb_site):
    duckdb_site.sql(
        f"""INSERT INTO concept VALUES (1, 'Rare', 'Measurement', 'LOINC', 'Lab Test', 'S', '99999-5', {ALWAYS}, NULL),
            (2, 'Number fraction', 'Observation', 'LOINC', 'LOINC Property', NULL, 'LP1-1', {ALWAYS}, NULL);
        INSERT INTO concept_relationship VALUES (1, 2, 'Has property', {ALWAYS}, NULL)"""
    )
    with pytest.raises(InputError, match="number fraction"):
        duckdb_site.apply(row("K", 1))


def test_every_invalid_row_is_listed_and_the_others_are_applied(site, cli):
    invalid = [row(f"OLD{n}", RETIRED) for n in range(30)] + [row("=A", "x"), row("GLU", GLUCOSE_MASS, "mmol/L")]
    file = review(row("K", POTASSIUM), *invalid)
    with pytest.raises(InputError, match=r"(?s)'OLD0', row 3: .*and 12 more\nWith --skip-invalid"):
        site.call("apply", file)
    assert not list(Path().glob("*rejects*"))

    done = cli("map-labs", "apply", file, "--skip-invalid", "--json", "--dsn", site.dsn).json

    assert (done["rows_rejected"], done["rejects_file"], site.maps()) == (32, "review.rejects.csv", {"K": POTASSIUM})
    rejects = read_usagi("review.rejects.csv")
    assert rejects.sourceCode.tolist() == [it["sourceCode"] for it in invalid]
    assert rejects["ADD_INFO:file_row"].tolist() == [str(n) for n in range(3, 35)]
    causes = ["no longer valid"] * 30 + ["not a whole number", "contradicts"]
    assert all(cause in problem for cause, problem in zip(causes, rejects["ADD_INFO:problem"], strict=True))


def test_the_rejects_can_be_corrected_and_applied_and_are_never_overwritten(duckdb_site):
    for dry_run in (True, False):
        duckdb_site.apply(row("NA", RETIRED), skip_invalid=True, dry_run=dry_run)
    (first,) = Path().glob("*rejects*")
    first.write_text(first.read_text("utf-8").replace(f",{RETIRED},", f",{SODIUM},"), "utf-8")
    again = duckdb_site.apply(row("NA", RETIRED), skip_invalid=True)
    assert again.summary()["rejects_file"] == "review.rejects-2.csv"
    duckdb_site.call("apply", first)
    assert duckdb_site.maps() == {"NA": SODIUM}
    for taken in ["review.csv", review(row("K", POTASSIUM), name="another.csv")]:
        with pytest.raises(InputError, match="would be overwritten"):
            duckdb_site.apply(row("NA", RETIRED), skip_invalid=True, rejects=taken)


@pytest.mark.parametrize(
    "rows",
    [
        [row("K", POTASSIUM), row("K", SODIUM)],
        [row("K", POTASSIUM), row("K", "3.02E+06")],
        [row("K", POTASSIUM), row("K", RETIRED, "mmol/L")],
        [row("K", POTASSIUM), row("k", SODIUM, "mmol/L")],
    ],
)
def test_no_row_decides_in_the_place_of_a_skipped_one(duckdb_site, rows):
    done = duckdb_site.apply(*rows, row("NA", SODIUM), skip_invalid=True)
    assert (duckdb_site.maps(), done.summary()["rows_rejected"]) == ({"NA": SODIUM}, 2)


def test_a_skipped_row_does_not_reject_the_proposal_that_it_replaced(duckdb_site):
    duckdb_site.apply(row("K", POTASSIUM))
    duckdb_site.apply(row("K", RETIRED, **{"ADD_INFO:saved_target": f"LOINC: concept:{POTASSIUM}"}), skip_invalid=True)
    assert duckdb_site.sql("SELECT decision FROM omop_gram.mapping_decision") == [("approved",)]


def test_a_review_in_another_code_page_is_read_with_the_encoding_setting(duckdb_site):
    Path("in.csv").write_text(f"sourceCode,mappingStatus,conceptId\nКалий,APPROVED,{POTASSIUM}\n", "cp1251")
    Site(duckdb_site.dsn, encoding="cp1251").call("apply", "in.csv")
    assert duckdb_site.maps() == {"Калий": POTASSIUM}
