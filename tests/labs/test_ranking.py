"""map-labs on a file of codes, against a small vocabulary."""

from pathlib import Path

import pandas as pd
import pytest

from tests.labs.site import CONCEPT_IDS, NAMES, code, concept_rows, first
from tests.support import load_rows, sql, write_rows

SODIUM = code("0412", "Natrium", "mmol/l", 139, 0.025, specimen="Serum")


@pytest.mark.usefixtures("vocabulary")
def test_the_candidates_file(mapped, duckdb_dsn):
    rows = mapped([SODIUM, code("NA", "Creat", "µmol/l", 80, 0.3), code("K", "Kalium", "mmol/l", loinc="2823-3")])
    assert {"code", "unit", "ucum", "rank", "loinc", "concept_id", "probability", "status"} <= set(rows)
    assert first(rows) == {"0412": "2951-2", "NA": "14682-9"}
    assert (first(rows, "unit")["NA"], first(rows, "ucum")["NA"]) == ("µmol/l", "umol/L")
    assert rows.concept_id.astype(int).tolist() == rows.loinc.map(CONCEPT_IDS).tolist()
    for _, ranked in rows.groupby("code"):
        assert ranked["rank"].tolist() == [1, 2, 3, 4, 5]
        assert ranked.probability.is_monotonic_decreasing
        assert 0.5 < ranked.probability.sum() < 1.001
    assert sql(duckdb_dsn, "SELECT COUNT(*) FROM omop_gram.lab_candidate") == [(10,)]


@pytest.mark.usefixtures("vocabulary")
def test_only_the_code_is_required(mapped):
    rows = mapped([{"code": "Ferritin"}, {"code": "LAB:TSH"}, {"code": "90210"}])
    assert first(rows) == {"Ferritin": "2276-4", "LAB:TSH": "3016-3", "90210": ""}
    assert first(rows, "status")["90210"] == "no_match"


@pytest.mark.usefixtures("vocabulary")
@pytest.mark.parametrize("rows", ["", "Na,2951-2\n"], ids=["no codes", "all mapped"])
def test_nothing_to_map(cli, rows):
    Path("in.csv").write_text("code,loinc\n" + rows)
    cli("map-labs", "--codes", "in.csv", "--candidates", "out.csv", "--review", "usagi.csv", "--page", "page.html")
    cli("map-labs", "group", "--codes", "in.csv")
    assert pd.read_csv("out.csv").empty


@pytest.mark.usefixtures("vocabulary")
def test_other_languages(mapped):
    expected = {
        ("Harnstoff", "mmol/l"): "22664-7",
        ("Glycémie à jeun", "g/l"): "2345-7",
        ("Sodio en orina", "mEq/L"): "2955-3",
        ("Plaquetas", "/mm3"): "777-3",
        ("Emoglobina", "g/dL"): "718-7",
        ("U-Kreatinin", "mg/dl"): "2161-8",
        ("Glucose (liquor)", "mg/dl"): "2342-4",
        ("Калий", "ммоль/л"): "2823-3",
    }
    rows = mapped([code(str(number), *key) for number, key in enumerate(expected)])
    assert list(first(rows).values()) == list(expected.values())


@pytest.mark.usefixtures("vocabulary")
def test_unit_and_specimen_part_codes_that_look_alike(mapped):
    expected = {
        ("Glucose", "mg/dL", "Blood"): "2345-7",
        ("Glucose", "mmol/L", "Blood"): "14749-6",
        ("Glucose", "mg/dL", "Urine"): "2350-7",
        ("Neutrophils", "%", ""): "770-8",
        ("Neutrophils", "G/L", ""): "751-8",
        ("ALBUMIN", "G/L", ""): "1751-7",
    }
    rows = mapped([code(str(n), name, unit, specimen=specimen) for n, (name, unit, specimen) in enumerate(expected)])
    assert list(first(rows).values()) == list(expected.values())
    assert (first(rows, "ucum")["4"], first(rows, "ucum")["5"]) == ("10*9/L", "g/L")
    assert "ambiguous G/L" in first(rows, "evidence")["4"]


def test_cord_blood_is_not_taken_for_arterial(mapped, duckdb_dsn):
    cord = {"concept_code": "28648-4", "concept_name": "Oxygen [Partial pressure] in Arterial cord blood"}
    load_rows(duckdb_dsn, concept=concept_rows({"2951-2": cord}))
    rows = mapped([code("a", "PaO2", "mmHg")]).set_index("loinc")
    assert rows["rank"]["2703-7"] == 1
    assert "specimen arterial blood is not arterial cord blood" in rows.evidence["28648-4"]


@pytest.mark.usefixtures("vocabulary")
def test_values_stand_in_for_a_unit_or_a_name(mapped):
    rows = mapped(
        [
            code("a", "Creatinine", "", 0.9, 0.3),
            code("b", "Creatinine", "", 80, 0.3),
            code("7", "", "mmol/L", 139, 0.02),
        ]
    )
    assert first(rows) == {"a": "2160-0", "b": "14682-9", "7": "2951-2"}
    assert first(rows, "status")["7"] == "review"


@pytest.mark.usefixtures("vocabulary")
def test_text_results_take_the_qualitative_code(mapped):
    rows = mapped([code("a", "Urine nitrite", n_results=0, n_text=900), code("b", "Urine nitrite", "mg/dL")])
    assert first(rows) == {"a": "5802-4", "b": "2657-5"}


@pytest.mark.usefixtures("vocabulary")
def test_any_contradiction_withholds_confidence(mapped):
    doubtful = {
        "unit": {"unit": "mg/dL"},
        "specimen": {"specimen": "Pleural fluid"},
        "values": code("", "Natrium", "mmol/l", 4, 0.1),
        "unknown word": {"name": "Natrium Zwischenprobe"}
        | dict.fromkeys(set(SODIUM) - set(code("")) - {"specimen"}, ""),
    }
    rows = mapped(
        [SODIUM, code("tube", "Tube rack position"), *(SODIUM | it | {"code": k} for k, it in doubtful.items())]
    )
    statuses = first(rows, "status")
    assert (statuses.pop("0412"), statuses.pop("tube")) == ("confident", "no_match")
    assert set(statuses) == set(doubtful)
    assert "confident" not in statuses.values()


@pytest.mark.usefixtures("vocabulary")
def test_of_two_namesakes_without_a_specimen_the_rarer_is_doubted(mapped):
    rows = [code("often", "Potassium", "mmol/L", 4.2), code("seldom", "POTASSIUM", "mmol/l", 4.2, n_results=900)]
    assert first(mapped(rows), "status") == {"often": "confident", "seldom": "review"}


@pytest.mark.usefixtures("vocabulary")
def test_evidence_quotes_no_value_of_few_patients(mapped):
    rows = mapped([code(f"n{n}", "Sodium", "mmol/L", 137.7, 0.02, n_patients=n) for n in (11, 10, "")])
    assert set(rows.code[rows.evidence.str.contains("137.7", regex=False)]) == {"n11"}
    assert "close to other sites' values" in first(rows, "evidence")["n10"]


@pytest.mark.parametrize(
    "change", [{"invalid_reason": "D"}, {"standard_concept": ""}, {"vocabulary_id": "SNOMED"}, {"domain_id": "Drug"}]
)
def test_only_valid_standard_concepts_are_proposed(mapped, duckdb_dsn, change):
    load_rows(duckdb_dsn, concept=concept_rows({"2951-2": change}))
    table = write_rows(Path("Loinc.csv"), [{"LOINC_NUM": "2951-2", "LONG_COMMON_NAME": NAMES["2951-2"]}])
    proposed = set(mapped([SODIUM], "--loinc", table).loinc)
    assert "2955-3" in proposed
    assert "2951-2" not in proposed


def test_loincs_table_serves_without_a_vocabulary(cli, mapped, duckdb_dsn):
    load_rows(duckdb_dsn, person=[{"person_id": 1}])
    refusal = cli("map-labs", "--codes", write_rows(Path("codes.csv"), [SODIUM]), status=2)
    assert "holds no LOINC codes" in refusal.stderr
    table = [
        {
            "LOINC_NUM": loinc,
            "LONG_COMMON_NAME": name,
            "STATUS": "DEPRECATED" if loinc == "2955-3" else "ACTIVE",
            "RELATEDNAMES2": "Chemistry; Zorblex" if loinc == "2276-4" else "",
        }
        for loinc, name in NAMES.items()
    ]
    rows = mapped([SODIUM, code("z", "Zorblex", "ng/mL")], "--loinc", write_rows(Path("Loinc.csv"), table))
    assert first(rows) == {"0412": "2951-2", "z": "2276-4"}
    assert "2955-3" not in set(rows.loinc)


@pytest.mark.usefixtures("vocabulary")
def test_a_mapped_code_teaches_its_twin(mapped):
    twin, teacher = code("new", "QXW7 ward", "ug/L", 51, 0.5), code("old", "QXW7", "ug/L", 50, 0.5)
    assert first(mapped([twin, teacher]), "status")["new"] != "confident"
    for loinc in ("2276-4", "6598-7"):
        rows = mapped([twin, teacher | {"loinc": loinc}])
        assert first(rows) == {"new": loinc}
        assert "resembles local code old" in first(rows, "evidence")["new"]


@pytest.mark.usefixtures("vocabulary")
@pytest.mark.parametrize("form", ["semicolons", "windows", "xlsx"])
def test_codes_saved_in_other_forms(cli, mapped, form):
    rows = [SODIUM, code("NA", "Créatinine", "µmol/l", 80.5, 0.3)]
    expected, table = mapped(rows), pd.DataFrame(rows)
    path = "saved.xlsx" if form == "xlsx" else "saved.csv"
    if form == "xlsx":
        table.to_excel(path, index=False, startrow=2)
    elif form == "windows":
        table.rename(columns=str.upper).to_csv(path, index=False, encoding="cp1252", lineterminator="\r\n")
    else:
        table.to_csv(path, index=False, sep=";", decimal=",", encoding="utf-8-sig")
    cli("map-labs", "--codes", path, "--candidates", "again.csv")
    assert len(expected) == 10
    assert Path("again.csv").read_text() == Path("out.csv").read_text()


@pytest.mark.usefixtures("vocabulary")
@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([{"name": "Sodium"}], "code"),
        ([SODIUM, SODIUM | {"n_results": 7}], "repeats a code and unit"),
        ([SODIUM | {"p20": 500}], "deciles that fall"),
        ([SODIUM | {"loinc": "Mar-23"}], "no LOINC code"),
        ([SODIUM | {"p50": "high"}], "high"),
    ],
)
def test_bad_codes_are_refused(cli, rows, message):
    assert message in cli("map-labs", "--codes", write_rows(Path("in.csv"), rows), status=2).stderr


@pytest.mark.usefixtures("vocabulary")
def test_an_input_is_never_overwritten(cli):
    before = write_rows(Path("in.csv"), [SODIUM]).read_bytes()
    cli("map-labs", "--codes", "in.csv", "--candidates", "in.csv", status=2)
    assert Path("in.csv").read_bytes() == before
