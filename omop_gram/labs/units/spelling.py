"""Units as hospitals spell them (K/uL, e9/l, mmol/24uur), read as UCUM and sorted by what they measure."""

import math
import re
import unicodedata
from dataclasses import dataclass, replace
from functools import cache, reduce
from itertools import product
from operator import truediv

from omop_gram.errors import InputError
from omop_gram.labs import lexicon
from omop_gram.labs.units import ucum

_PREFIXES = {
    "k": "k|kilo",
    "d": "d|deci|д",
    "c": "c|centi",
    "m": "m|milli|м",
    "u": "u|mc|micro|mikro|my|мк",
    "n": "n|nano|н",
    "p": "p|pico|piko|п",
    "f": "f|femto|ф",
    "a": "atto",
}
_BY_CASE = {"mM": "mmol/L", "uM": "umol/L", "nM": "nmol/L", "pM": "pmol/L", "Cel": "Cel"}
_AMBIGUOUS = {
    r"G ?/ ?[lL]": ("10*9/L", "g/L"),  # Giga in France; grams in a system that prints capitals.
    r"(?i)mil ?/ ?(ul|mcl|mm3|cmm)": ("10*3/uL", "10*6/uL"),  # A thousand in Spain; a million in America.
}
_PER_DECILITRE = {"g%": "g/dl", "mg%": "mg/dl", "ug%": "ug/dl"}
_SUPERSCRIPTS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹", "0123456789")
_POWER_OF_TEN = re.compile(r"[x*×]?(?:10(?:\*\*|\*|\^|e|exp|~|(?=[369]$|12$))|1?e|\^)\+?0?(\d{1,2})(.*)")
_BODY_SURFACE = re.compile(r"1[.,]?73?\.?(10\*-2\.)?(m2|m\^2|qm|m|sqm|squaremeter)?(bsa|kof|sc)?|kof|bsa|\{1\.73_?m2\}")
# What a unit is "of" changes no factor: mg/mmol creatinine, mg/L FEU, mOsm/kg H2O.
_REMARK = re.compile(
    r"(?:of)?([ck]rea\w*|cr|feu|ddu|hb|hgb|h2o|h20|prot\w*|bce|fe?ae?ces|stuhl|ulost\w*|(?:a|at|bei)?37°?c|ph7\S*)"
)
_UNIT_IN_NAME = re.compile(r"%|(?<![^\s(\[,])[^\s()\[\],/]{1,7}/[^\s()\[\],]+|/[^\s()\[\],]+|\b(?:kPa|mmHg)\b")
_IS_RATE = re.compile("/(volume|time|field)$|pressure")
_COUNTED = re.compile(r"(?i)\b(ery|leu[ck]?o?|[wr]bc)/")  # In Ery/ul, only /ul is the unit.
_FRACTIONS = {"percent", "ratio", "volume/volume", "number/number"}
_MEASURES = {
    "g": "mass",
    "mol": "substance",
    "eq": "equivalents",
    "osm": "osmoles",
    "L": "volume",
    "s": "time",
    "m": "length",
    "m2": "area",
    "Pa": "pressure",
    "1": "number",
    "[CFU]": "number",
    "[HPF]": "field",
    "[LPF]": "field",
    "U": "activity",
}
_WHOLE_KINDS = {"[pH]": "pH", "Cel": "celsius", "[degF]": "fahrenheit", "{titer}": "titer", "{text}": "text"}


@dataclass(frozen=True)
class Unit:
    ucum: str = ""  # Empty when there is no unit or it could not be read.
    kind: str = ""  # Such as mass/volume.
    scale: float = 1.0  # Values of one dimension compare after multiplying by this.
    alternative: Unit | None = None  # A second reading of an ambiguous spelling.

    @property
    def dimension(self) -> str:
        return "fraction" if self.kind in _FRACTIONS else self.kind.replace("/time/area", "/time")

    @property
    def molar_dimension(self) -> str:
        """LOINC has one property for mEq/L and mmol/L."""
        return self.dimension.replace("equivalents", "substance")

    @property
    def readings(self) -> tuple[Unit, ...]:
        return (self, self.alternative) if self.alternative else (self,)


@cache
def read_unit(spelling: str) -> Unit:
    text = re.sub("[µμΜ]", "u", spelling.strip())
    text = re.sub("(?<=10)[⁰¹²³⁴-⁹]+", lambda power: "^" + power[0].translate(_SUPERSCRIPTS), text)
    text = "".join(c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
    for pattern, (likelier, other) in _AMBIGUOUS.items():
        if re.fullmatch(pattern, text):
            return replace(_measure(likelier), alternative=_measure(other))
    if re.search(r"[\[{]|^10\*-\d+\.", text):  # Meant as UCUM, perhaps in OMOP's dialect.
        strict = text.replace("[U]", "U").replace("[iU]", "[IU]")
        if strict.isascii() and ucum.is_valid(re.sub(r"\{[!-z|~]*\}", "{a}", strict)):  # Parsing is slow, and cached.
            return _measure(strict)
    return _measure(_BY_CASE.get(text) or _spell(text))


def unit_in_name(name: str) -> tuple[Unit, str]:
    """The unit that a name such as "Glucose (mg/dL)" or "Eo %" holds, and the rest of the name."""
    name = _COUNTED.sub(r"\1 /", name)
    for found in _UNIT_IN_NAME.finditer(name):
        unit = read_unit(found[0])
        if unit.kind == "percent" or (_IS_RATE.search(unit.kind) and len(found[0]) > 2):
            return unit, f"{name[: found.start()]} {name[found.end() :]}"
    return Unit(), name


@cache
def _spellings() -> dict[str, str]:
    plain: dict[str, str] = {}
    prefixed: dict[str, str] = {}
    for row in lexicon.rows("units"):
        for word in lexicon.choices(row["spellings"]):
            plain[word] = row["ucum"]
            for prefix, names in _PREFIXES.items() if row["takes_prefix"] else ():
                prefixed |= {name + word: prefix + row["ucum"] for name in lexicon.choices(names)}
    return prefixed | plain


def _spell(text: str) -> str:
    """The UCUM code for a spelling, or empty text. Clinical labs use no mega or peta, so M and P are milli and pico."""
    text = re.sub(r"(^|\s)(per|pro|par|por)\s|^(p/|x (?=c))", "/", text.lower())
    text = re.sub(r"[\s()\[\]_]|(?<=[a-z])[.-](?!\d)", "", text)
    if text in _spellings():
        return _spellings()[text]
    if text.startswith("%"):
        return "%"
    top, *bottoms = _PER_DECILITRE.get(text, text).split("/")
    below = [_spell_part(part) for part in bottoms if not _REMARK.fullmatch(part)]
    if below[:1] == ["uL"] and top == "m":
        top = "million"
    above = _spell_part(top) if top not in ("", "1") else ""
    if above is None or None in below:
        return ""
    code = "/".join([above, *(f"({part})" if re.match(r"[\d*]+\.", part) else part for part in below if part)])
    return code if ucum.is_valid(code) else ""


def _spell_part(part: str) -> str | None:
    words = _spellings()
    if words.get(part):
        return words[part]
    if _BODY_SURFACE.fullmatch(part):
        return "{1.73_m2}"
    if logarithm := re.fullmatch(r"log(?:10)?(.*)", part):
        return "{Log_IU}" if words.get(logarithm[1]) == "[IU]" else "{Log_copies}" if logarithm[1] else "{Log}"
    if power := _POWER_OF_TEN.fullmatch(part):
        return _multiple(f"10*{power[1]}", power[2].lstrip("x*."))
    if counted := re.fullmatch(r"x?([1-9]\d*)\.?([a-z].*)?", part):
        return "24.h" if counted[1] == "24" and counted[2] in (None, "u", "t") else _multiple(counted[1], counted[2])
    for cut in range(len(part) - 1, 0, -1):
        if words.get(part[:cut]) and (remark := _REMARK.fullmatch(part[cut:])):
            note = "creat" if re.match("[ck]r", remark[1]) else remark[1].replace("°", "")
            return f"{words[part[:cut]]}{{{note}}}"
    return None


def _multiple(number: str, word: str | None) -> str | None:
    unit = _spellings().get(word) if word else ""
    if unit is None:
        return None
    return f"{number}.{unit}" if unit and not unit.startswith("{") else number + unit


@cache
def _measure(code: str) -> Unit:
    if not code or code in _WHOLE_KINDS:
        return Unit(code, _WHOLE_KINDS.get(code, ""))
    if code.startswith(("%", "[ppth]")):
        return Unit(code, "percent", 0.01 if code.startswith("%") else 0.001)
    if re.fullmatch(r"1|\{[^{}]*\}", code) and not re.match(r"\{(Log|#|cells|copies)", code):
        return Unit(code, "ratio")
    try:
        parts = [_measure_part(part) for part in re.split(r"/(?![^({]*[)}])", code)]
    except InputError:
        return Unit(code)
    return Unit(code, "/".join(name for name, _ in parts), reduce(truediv, (size for _, size in parts)))


@cache
def _measure_part(part: str) -> tuple[str, float]:
    if part.startswith("{1.73"):
        return "area", 1.0
    if part.lower().startswith("{log"):
        return "logarithm", 1.0
    if part != (bare := re.sub(r"\{.*?\}", "", part)):
        return _measure_part(bare)
    one = ucum.quantity(part or "1")
    for base, name in _MEASURES.items():
        if one.dimensionality == ucum.quantity(base).dimensionality:
            return name, ucum.convert(1, part or "1", base)
    if any(name.startswith("[arbitrary") for name in one.dimensionality):
        # Labs write U, IU and AU for one another, so their values are compared; `ucum.convert` keeps them apart.
        return "activity", float(one.to_root_units().magnitude)
    return part, 1.0


@cache
def bridges(analyte: str) -> dict[str, float]:
    """How much mass, and how many equivalents, make one mole of this analyte, where that is known."""
    for row in lexicon.rows("substances"):
        if row["analyte"] == analyte:
            known = {"mass": row["grams_per_mole"], "equivalents": row["valence"], "substance": "1"}
            return {name: float(factor) for name, factor in known.items() if factor}
    return {}


def same_scale(one: str, other: str, test_name: str) -> bool:
    """Whether a number means the same in both spellings. mEq are mmol only for an ion with one charge."""
    monovalent = tuple(row["analyte"] for row in lexicon.rows("substances") if row["valence"] == "1")

    def dimension(unit: Unit) -> tuple[str, bool]:
        return unit.molar_dimension if test_name.lower().startswith(monovalent) else unit.dimension, "LPF" in unit.ucum

    return one.strip().lower() == other.strip().lower() or any(
        ours.kind and dimension(ours) == dimension(theirs) and math.isclose(ours.scale, theirs.scale)
        for ours, theirs in product(read_unit(one).readings, read_unit(other).readings)
    )
