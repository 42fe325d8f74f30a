"""What export-reference lets out, and what --reference takes in."""

from pathlib import Path

import pandas as pd
import pytest

from tests.labs.site import CONCEPT_IDS, DECILES, code, concept_rows, first
from tests.support import load_rows, write_rows

UNNAMED = code("17", "", "ug/L", 77_000, 0.02)


def exported(cli, *options):
    cli("map-labs", "export-reference", "reference.csv", *options)
    return pd.read_csv("reference.csv").set_index("loinc")


@pytest.fixture
def reference(cli, vocabulary):
    exported(cli, "--codes", write_rows(Path("theirs.csv"), [UNNAMED | {"loinc": "2276-4"}]))
    return pd.read_csv("reference.csv")


@pytest.mark.usefixtures("vocabulary")
def test_the_fewer_the_patients_the_fewer_the_figures(cli):
    patients = {"2951-2": 110, "2823-3": 109, "2075-0": 54, "718-7": 21, "777-3": 10, "2276-4": ""}
    rows = [
        code(f"secret{n}", "secret name", "mg/dL{secret}", 50, n_patients=n, loinc=loinc, maximum=98765, mean=51.5)
        for loinc, n in patients.items()
    ]
    table = exported(cli, "--codes", write_rows(Path("in.csv"), rows))
    assert table[DECILES].count(axis="columns").to_dict() == {"2951-2": 9, "2823-3": 3, "2075-0": 1, "718-7": 0}
    assert list(table) == ["format_version", "ucum", "frequency", *DECILES, "range_low", "range_high"]
    assert "secret" not in Path("reference.csv").read_text()


def test_a_warehouses_figures_are_means_over_patients(cli, dsn):
    sodium = [("2951-2", person, 100 + person) for person in range(1, 121)]
    one_patient_often = [("2951-2", 120, 220)] * 300
    two_patients = [("2823-3", 1 + number % 2, 4.4) for number in range(200)]
    measurement = [
        {"measurement_id": number, "person_id": person, "measurement_date": "2020-01-01", "value_as_number": value}
        | {"measurement_source_value": f"L{loinc}", "measurement_concept_id": CONCEPT_IDS[loinc]}
        | {"unit_source_value": "mmol/l"}
        for number, (loinc, person, value) in enumerate(sodium + one_patient_often + two_patients)
    ]
    load_rows(dsn, concept=concept_rows(), measurement=measurement)
    table = exported(cli, "--dsn", dsn)
    assert table.index.tolist() == ["2951-2"]
    # The first decile is the mean of patients 7 to 18, and each later one lies 12 patients on.
    assert table[DECILES].iloc[0].tolist() == pytest.approx([112.5 + 12 * step for step in range(9)], abs=0.5)


@pytest.mark.parametrize("form", ["csv", "semicolons", "xlsx"])
def test_one_sites_figures_help_another(mapped, reference, form):
    path = {"csv": "reference.csv", "semicolons": "saved.csv", "xlsx": "saved.xlsx"}[form]
    reference.to_csv("saved.csv", index=False, sep=";", decimal=",")
    reference.to_excel("saved.xlsx", index=False)
    ours = [code("3", "", "mg/dL", 7.7, 0.02)]
    assert first(mapped(ours)) != {"3": "2276-4"}
    helped = mapped(ours, "--reference", path).set_index("loinc")
    assert "close to other sites' values (median 7.7)" in helped.evidence["2276-4"]


@pytest.mark.parametrize(("change", "message"), [({"format_version": 2}, "format 1"), ({"loinc": "Apr-76"}, "Apr-76")])
def test_a_newer_or_damaged_reference_is_refused(cli, reference, change, message):
    reference.assign(**change).to_csv("saved.csv", index=False)
    assert message in cli("map-labs", "--codes", "theirs.csv", "--reference", "saved.csv", status=2).stderr
