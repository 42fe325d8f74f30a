"""Whether a unit rules out a LOINC code. This refuses a person's approval, so it speaks only where it is sure."""

from dataclasses import dataclass
from functools import cache

import pandas as pd

from omop_gram.labs.catalogue import QUALITATIVE, Catalogue, Vocabulary, property_kinds
from omop_gram.labs.ranking.fitted import Fitted
from omop_gram.labs.units.spelling import Unit, read_unit

_VAGUE_KINDS = {"text", "ratio"}  # Any remark in braces, such as {score}, reads as a ratio.
_PARTS_PER = ("[ppm]", "[ppb]")  # Of anything.
# Rare, but right. A ratio in mmHg is oxygen's partial pressure over its inspired fraction.
_FURTHER_KINDS = {
    "ratio": {"mass/mass", "substance/substance", "pressure"},
    "relative measure": {"mass/mass", "substance/substance"},
}
_PERCENT_MEANS_MASS = ("mchc", "ethanol")  # By an old habit, % stands for grams in 100 mL.


@dataclass(frozen=True)
class Measured:
    """What a LOINC code measures. Each part is empty where it is not known."""

    analyte: str
    property: str
    usual_unit: Unit

    def rules_out(self, spelling: str) -> bool:
        if not self.property or self.property in QUALITATIVE:  # A test strip's grades are often printed in mg/dL.
            return False
        return not any(map(self._allows, read_unit(spelling).readings))

    def _allows(self, unit: Unit) -> bool:
        if unit.kind not in _telling_kinds() or unit.ucum in _PARTS_PER:
            return True
        kinds = {*property_kinds()[self.property], *_FURTHER_KINDS.get(self.property, ()), self.usual_unit.kind}
        if self.property == "mass concentration" and self.analyte.startswith(_PERCENT_MEANS_MASS):
            kinds.add("percent")
        is_cut_short = unit.kind in {kind.partition("/")[0] for kind in kinds}  # As µmol is, for µmol/L.
        return is_cut_short or unit.dimension in {Unit(kind=kind).dimension for kind in kinds}


def measured_by(concepts: pd.DataFrame) -> dict[str, Measured]:
    """From `loinc`, `concept_name` and `property`. Where those name no property, the usual unit implies one."""
    table = Catalogue(Vocabulary(concepts.assign(concept_id=0))).table
    usual_units = map(read_unit, table.loinc.map(_usual_units()).fillna(""))
    return {
        loinc: Measured(analyte, stated or _implied_property(usual), usual)
        for loinc, analyte, stated, usual in zip(table.loinc, table.analyte, table.property, usual_units, strict=True)
    }


@cache
def _usual_units() -> pd.Series:
    return Fitted.read().popularity.set_index("loinc").ucum


@cache
def _telling_kinds() -> set[str]:
    """The kinds of unit that some property calls for. Of others, such as ng/mL/h, too little is known."""
    return {kind for kinds in property_kinds().values() for kind in kinds} - _VAGUE_KINDS


def _implied_property(unit: Unit) -> str:
    implied = (name for name, kinds in property_kinds().items() if kinds[0] == unit.kind)
    return next(implied, "") if unit.kind in _telling_kinds() else ""
