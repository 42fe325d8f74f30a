"""Units as hospitals spell them, and UCUM's own tests."""

import xml.etree.ElementTree as ET
from decimal import Decimal

import pytest

from omop_gram.errors import InputError
from omop_gram.labs.units import ucum
from omop_gram.labs.units.spelling import read_unit, same_scale, unit_in_name

# The one case that the library misses: its metre of mercury is 133,322.387 Pa, which UCUM rounds to 133,322.
MISCONVERTED = {("m[Hg]", "g.s-2.m-1")}

SPELLINGS = {
    "10*3/uL": ["K/uL", "K/µL", "10^3/uL", "x10E3/uL", "10³/µl", "Tsd/µl", "thou/mm3"],
    "10*6/uL": ["M/uL", "m/uL", "Mio/µl", "10^6/mm3"],
    "10*9/L": ["e9/l", "10^9/l", "x10E9/L", "10⁹/L", "Gpt/l", "giga/l", "10*9/L"],
    "10*12/L": ["T/L", "e12/l"],
    "U/L": ["E/l", "U/l", "[U]/L", "Ед/л"],
    "[IU]/L": ["UI/L", "IE/l", "IU/L", "[iU]/L"],
    "m[IU]/mL": ["mUI/ml", "mIU/mL"],
    "meq/L": ["mEq/L", "mval/l", "MEQ/L"],
    "umol/L": ["µmol/l", "μmol/l", "µmol/l".upper(), "mcmol/L", "mikromol/l", "мкмоль/л", "uM"],
    "mmol/L": ["mmol/l", "MMOL/L", "mM", "millimole per liter"],
    "mmol/(24.h)": ["mmol/24uur", "mmol/24 h", "mmol/24 Std."],
    "10*3.[arb'U]/L": ["kUA/L", "kAU/l"],
    "mmol/d": ["mmol/døgn", "mmol/die"],
    "mg/dL": ["mg%", "MG/DL"],
    "mL/min/{1.73_m2}": ["ml/min/1,73m²", "mL/min/1.73m2", "ml/min/173m2", "mL/min/1.73 sq m"],
    "Cel": ["Cel", "°C"],
    "mm[Hg]": ["mm Hg", "mmHg"],
    "/[HPF]": ["/hpf", "/GF", "/champ", "p/campo"],
    "s": ["sec", "Sek.", "segundos"],
    "": ["", "Geen", "-", "see comment"],
}


@pytest.mark.parametrize("code", SPELLINGS)
def test_spellings(code):
    assert {spelling: read_unit(spelling).ucum for spelling in SPELLINGS[code]} == dict.fromkeys(SPELLINGS[code], code)


def test_a_capital_g_may_be_giga_and_a_small_one_never():
    assert [unit.ucum for unit in read_unit("G/L").readings] == ["10*9/L", "g/L"]
    assert [unit.ucum for unit in read_unit("g/L").readings] == ["g/L"]


@pytest.mark.parametrize(
    ("one", "other", "factor"),
    [("K/uL", "e9/l", 1), ("g/dl", "g/L", 10), ("µkat/l", "U/L", 60), ("kUA/l", "AU/mL", 1), ("l/l", "%", 100)],
)
def test_commensurable_units_meet_by_a_factor(one, other, factor):
    one, other = read_unit(one), read_unit(other)
    assert one.dimension == other.dimension
    assert one.scale / other.scale == pytest.approx(factor)


@pytest.mark.parametrize(
    ("source", "target"), [("mg/dL", "mmol/L"), ("meq/L", "mmol/L"), ("[IU]/L", "U/L"), ("[IU]/L", "/L")]
)
def test_nothing_converts_without_its_factor(source, target):
    with pytest.raises(InputError, match="measure different things"):
        ucum.convert(1, source, target)


def test_conversions_with_the_factor():
    assert ucum.convert(4.8, "meq/L", "mmol/L", valence=2) == pytest.approx(2.4)
    assert ucum.convert(90, "mg/dL", "mmol/L", grams_per_mole=180) == pytest.approx(5)
    assert len({read_unit(spelling).dimension for spelling in ("mg/dl", "mmol/l", "mEq/L")}) == 3


@pytest.mark.parametrize(
    ("name", "code"), [("Glucose (mg/dL)", "mg/dL"), ("Eo %", "%"), ("Ery/ul", "/uL"), ("Albumin/Kreatinin", "")]
)
def test_a_unit_within_a_name(name, code):
    assert unit_in_name(name)[0].ucum == code


def cases(shared, section):
    found = [case.attrib for case in ET.parse(shared / "data/units/UcumFunctionalTests.xml").find(section).iter("case")]
    assert len(found) > 20
    return found


def test_ucum_validation_cases(shared):
    wrong = {it["unit"] for it in cases(shared, "validation") if ucum.is_valid(it["unit"]) != (it["valid"] == "true")}
    assert wrong == set()


def converts(case):
    """To the digits that the case gives, and at most nine."""
    expected = Decimal(case["outcome"])
    try:
        found = ucum.convert(float(case["value"]), case["srcUnit"], case["dstUnit"])
    except InputError:
        return False
    return found == pytest.approx(float(expected), rel=1e-9, abs=0.5 * 10.0 ** expected.as_tuple().exponent)


def test_ucum_conversion_cases(shared):
    assert {(it["srcUnit"], it["dstUnit"]) for it in cases(shared, "conversion") if not converts(it)} == MISCONVERTED


@pytest.mark.parametrize(
    ("one", "other", "test_name", "expected"),
    [
        ("10*-3.eq/L", "mEq/L", "Calcium", True),  # OMOP's own codes for these units.
        ("mL/min/(173.10*-2.m2)", "ml/min/1,73m2", "GFR", True),
        ("K/uL", "10*9/L", "Platelets", True),
        ("mEq/L", "mmol/L", "Sodium [Moles/volume] in Blood", True),
        ("mEq/L", "mmol/L", "Calcium [Moles/volume] in Blood", False),
        ("%", "L/L", "Hematocrit", False),
        ("/hpf", "/lpf", "Casts", False),
        ("odd", "odder", "Anything", False),
    ],
)
def test_which_spellings_are_on_one_scale(one, other, test_name, expected):
    assert same_scale(one, other, test_name) is expected
