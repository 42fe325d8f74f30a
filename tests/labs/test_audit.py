from pathlib import Path

import pytest

from tests.labs.site import code
from tests.support import write_rows

pytestmark = pytest.mark.usefixtures("vocabulary")


def test_wrong_mappings_are_found_with_the_better_code(cli):
    rows = [
        code("molar", "Glucose", "mmol/L", 5.8, 0.25, loinc="2345-7"),
        code("unitless", "Creatinine", "", 80, 0.3, loinc="2160-0"),
        code("analyte", "Chloride", "mmol/L", 103, 0.04, loinc="2951-2"),
        code("specimen", "Potassium", "mmol/L", 35, 0.5, specimen="Urine", loinc="2823-3"),
        code("right", "Hemoglobin", "g/dL", 12.5, 0.15, loinc="718-7"),
        code("right, in other units", "Albumine", "g/l", 38, 0.15, loinc="1751-7"),
        code("not in the vocabulary", "Lactate", "mmol/L", loinc="2524-7"),
    ]
    found = cli("map-labs", "audit", "--codes", write_rows(Path("in.csv"), rows), "--out", "out.csv", "--json").json
    assert (found["checked"], found["unchecked"]) == (6, 1)
    assert {it["code"]: (it["problem"], it["better_loinc"]) for it in found["findings"]} == {
        "molar": ("unit", "14749-6"),
        "unitless": ("values", "14682-9"),
        "analyte": ("name", "2075-0"),
        "specimen": ("values, specimen", "2828-2"),
    }
    assert "contradicts the property mass concentration" in Path("out.csv").read_text()


def test_nothing_mapped_is_an_error(cli):
    codes = write_rows(Path("in.csv"), [code("a", "Sodium")])
    assert "nothing to audit" in cli("map-labs", "--codes", codes, "audit", status=2).stderr
