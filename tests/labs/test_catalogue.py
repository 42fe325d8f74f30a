"""Athena names LOINC's parts in full where LOINC's own table abbreviates them."""

import pandas as pd
import pytest

from omop_gram.labs.catalogue import Catalogue, Vocabulary


def read(axis, *names):
    concepts = pd.DataFrame({"loinc": [f"{n}-0" for n in range(len(names))], "concept_name": "Test", axis: names})
    return Catalogue(Vocabulary(concepts.assign(concept_id=None))).table


@pytest.mark.parametrize(
    ("short", "full", "expected"),
    [
        ("Time", "Time (e.g. seconds)", "time"),
        ("LsCnc", "Log molar concentration", "pH"),
        ("Vel", "Velocity (distance/time)", "velocity"),
        ("LenFr", "Length fraction", "fraction"),
        ("Naric", "Number Areic (per area)", "number per field"),
        ("NFr.DF", "Decimal number fraction", "decimal fraction"),
        ("VFr.DF", "Decimal volume fraction", "decimal fraction"),
        ("Susc", "Susceptibility (microorganisms)", "finding"),
        ("NRat", "Number Rate = Count/Time", "number rate"),
        ("Titr", "Dilution Factor (Titer)", "titer"),
        ("ArVRat", "Volume Rate/Area", "volume rate per area"),
        ("RelACnc", "Relative Arbitrary Concentration", "relative measure"),
    ],
)
def test_properties(short, full, expected):
    assert list(read("property", short, full).property) == [expected] * 2


@pytest.mark.parametrize(
    ("full", "expected"),
    [
        ("Serum or Plasma", "serum or plasma"),
        ("Serum, Plasma or Blood", "serum or plasma"),
        ("Platelet poor plasma", "serum or plasma"),
        ("Blood", "whole blood"),
        ("Blood arterial", "arterial blood"),
        ("Blood venous", "venous blood"),
        ("Blood capillary", "capillary blood"),
        ("Blood mixed venous", "mixed venous blood"),
        ("Blood cord", "cord blood"),
        ("Blood cord arterial", "cord blood"),
        ("Blood cord venous", "cord blood"),
        ("Dried blood spot", "dried blood spot"),
        ("Red Blood Cells", "red blood cells"),
        ("Cerebral spinal fluid", "cerebrospinal fluid"),
        ("Urine sediment", "urine sediment"),
        ("Dialysis fluid peritoneal", "dialysis fluid"),
        ("Synovial fluid", "synovial fluid"),
        ("Amniotic fluid", "amniotic fluid"),
        ("Specimen", "unspecified"),
    ],
)
def test_systems(full, expected):
    assert read("system", full).specimen.item() == expected


def test_times():
    found = read("time", "Pt", "Point in time (spot)", "XXX", "Unspecified", "24H", "24 hours").duration
    assert list(found.str[:2]) == ["", "", "", "", "24", "24"]


def test_scales():
    found = read("scale", "Qn", "Quantitative", "SemiQn", "Ord", "Ordinal", "Nom", "Nominal", "Nar", "Narrative")
    assert list(found.qualitative) == [False] * 3 + [True] * 6
