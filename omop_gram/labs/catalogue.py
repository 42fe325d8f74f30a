"""The LOINC codes that may be proposed, with their axes.

The long common name spells out most axes in one way everywhere, so it is read first. The vocabulary's relationships
and LOINC's own table, whose spellings differ, fill in what the name leaves out.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from omop_gram import files
from omop_gram.errors import InputError
from omop_gram.labs import lexicon
from omop_gram.labs.text.reading import specimen_group, specimens_in
from omop_gram.labs.units.spelling import Unit

SUITS, MAY_SUIT, UNKNOWN, CONTRADICTS = 2, 1, 0, -1  # How a unit goes with a property.
AXES = ["component", "property", "system", "scale", "time"]
SYNONYMS = pa.schema([("loinc", pa.string()), ("synonym", pa.string())])
_TABLE_COLUMNS = {
    "LOINC_NUM": "loinc",
    "LONG_COMMON_NAME": "concept_name",
    "COMPONENT": "component",
    "PROPERTY": "property",
    "SYSTEM": "system",
    "SCALE_TYP": "scale",
    "TIME_ASPCT": "time",
    "EXAMPLE_UCUM_UNITS": "example_units",
    "COMMON_TEST_RANK": "rank",
}
_TABLE_SYNONYMS = ["SHORTNAME", "RELATEDNAMES2", "DisplayName", "CONSUMER_NAME"]
_WITH_PROPERTY = re.compile(r"(?P<analyte>.+?) \[(?P<property>[^\]]+)\](?P<remark>.*?)(?: (?:in|of) (?P<system>.+))?")
_WITHOUT_PROPERTY = re.compile(r"(?P<analyte>.+)(?P<property>)(?P<remark>) (?:in|of) (?P<system>[A-Z\d].*)")
_GLOSS = re.compile(r"\s*[(=].*")  # Athena explains some parts, as in "Time (e.g. seconds)".
# A ventilator's setting is filed beside the blood gases, so it contradicts no specimen.
_UNSPECIFIED = "^(?:specimen|xxx|respiratory system|)$|^[{^]|unspecified|^ventilator|inhl gas|inhaled|oxygen delivery"
_DURATION = re.compile(r"\d+ hours? ")
# "Platelet [Entitic mean volume]" is another test than "Platelets [#/volume]", not another unit for it.
_PART_OF_THE_NAME = {"distribution width", "velocity", "volume", "mass"}
QUALITATIVE = ["presence", "finding"]
_NEED_NO_UNIT = [*QUALITATIVE, "ratio", "relative measure", "pH", "density", "titer", "number", "decimal fraction"]


@dataclass(frozen=True)
class Vocabulary:
    """LOINC as a source gives it: loinc, concept_id, concept_name, and any of the axes and example_units."""

    concepts: pd.DataFrame
    synonyms: pa.Table = field(default_factory=SYNONYMS.empty_table)

    def completed_by(self, table: Vocabulary) -> Vocabulary:
        """Only the warehouse knows which codes are valid there, so the table adds no codes to those it has."""
        if self.concepts.empty:
            return table
        facts = table.concepts.drop(columns=["concept_id", "concept_name"]).set_index("loinc").replace("", None)
        own = self.concepts.set_index("loinc")
        concepts = facts.reindex(own.index).combine_first(own).assign(concept_id=own.concept_id).reset_index()
        return Vocabulary(concepts, pa.concat_tables([self.synonyms, table.synonyms]))


def read_loinc_table(path: str | Path, encoding: str | None = None) -> Vocabulary:
    """LOINC's own Loinc.csv: its laboratory and clinical codes that are in use."""
    required = ["LOINC_NUM", "LONG_COMMON_NAME"]
    optional = [*list(_TABLE_COLUMNS)[2:], *_TABLE_SYNONYMS, "STATUS", "CLASSTYPE"]
    table = files.read_table(path, required, optional, encoding=encoding)
    table = table.assign(LOINC_NUM=table.LOINC_NUM.str.strip())
    if len(damaged := table.LOINC_NUM[~table.LOINC_NUM.str.fullmatch(r"\d+-\d")]):
        raise InputError(
            f"{path}, row {damaged.index[0]}: {damaged.iloc[0]!r} is not a LOINC code. "
            "A spreadsheet may have turned it into a date: use the file as LOINC publishes it."
        )
    for column, unwanted in (("STATUS", ["DEPRECATED", "DISCOURAGED"]), ("CLASSTYPE", ["3", "4"])):
        if column in table:
            table = table[~table[column].str.strip().str.upper().isin(unwanted)]
    table = table.drop_duplicates("LOINC_NUM")
    concepts = table.reindex(columns=list(_TABLE_COLUMNS), fill_value="").rename(columns=_TABLE_COLUMNS)
    synonyms = [
        pa.table([table.LOINC_NUM, table[column]], schema=SYNONYMS) for column in _TABLE_SYNONYMS if column in table
    ]
    concepts = concepts.assign(concept_id=pd.Series(dtype="Int64")).reset_index(drop=True)
    return Vocabulary(concepts, pa.concat_tables([SYNONYMS.empty_table(), *synonyms]))


@cache
def property_kinds() -> dict[str, list[str]]:
    """The kinds of unit that suit each property, the usual one first."""
    return {row["property"]: lexicon.choices(row["kinds"]) for row in lexicon.rows("properties")}


def suitability(unit: Unit, of_property: str) -> int:
    """An ambiguous spelling counts in the reading that suits best."""
    if not unit.kind or not (kinds := property_kinds().get(of_property)):
        return UNKNOWN
    found = {reading.kind for reading in unit.readings}
    return SUITS if kinds[0] in found else MAY_SUIT if found & set(kinds) else CONTRADICTS


@cache
def _property(name: str) -> str:
    plain, rows = _GLOSS.sub("", name).strip().lower(), lexicon.rows("properties")
    return next((row["property"] for row in rows if plain in lexicon.choices(row["names"].lower())), "")


class Catalogue:
    """Concepts are numbered in the order of their LOINC codes. `ids[axis]` numbers the values of each axis."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        given = vocabulary.concepts.sort_values("loinc").drop_duplicates("loinc").reset_index(drop=True)
        texts = given.reindex(columns=["concept_name", *AXES, "example_units"]).astype("string").fillna("").astype(str)
        parts = [
            _parse(*row) for row in zip(*(texts[axis].tolist() for axis in ["concept_name", *AXES[1:]]), strict=True)
        ]
        columns = ["short_name", "analyte", "property", "system", "duration", "method", "challenge"]
        self.table = table = pd.DataFrame(parts, columns=columns).assign(
            loinc=given.loinc,
            concept_id=given.concept_id.astype("Int64"),
            concept_name=texts.concept_name,
            component=texts.component,
            given_property=texts.property,
            example_units=texts.example_units,
            rank=pd.to_numeric(given.reindex(columns=["rank"])["rank"], errors="coerce").fillna(0),
        )
        table["qualitative"] = table.property.isin(QUALITATIVE)
        self.dimensionless = table.property.isin(_NEED_NO_UNIT).to_numpy()
        self.synonyms = vocabulary.synonyms
        self._add_specimens()
        keys = {
            **{axis: [axis] for axis in ("analyte", "property", "specimen", "group", "method", "challenge", "site")},
            "system": ["system"],
            "concept": ["loinc"],
            "measurand": ["analyte", "group"],
            # Codes that differ only in method.
            "family": ["analyte", "component", "property", "given_property", "site", "duration", "challenge"],
        }
        self.ids = {name: table.groupby(key).ngroup().to_numpy() for name, key in keys.items()}
        self._numbers = pd.Index(table.loinc)

    def __len__(self) -> int:
        return len(self.table)

    def find(self, loincs: pd.Series) -> np.ndarray:
        """The number of each code, or -1."""
        return self._numbers.get_indexer(loincs)

    def contradicted(self, concepts: np.ndarray, units: Iterable[Unit]) -> np.ndarray:
        """Whether each unit speaks against the concept beside it."""
        properties = self.table.property.to_numpy()[concepts]
        return np.fromiter(map(suitability, units, properties, strict=True), int) == CONTRADICTS

    def values(self, axis: str) -> list[str]:
        """An axis's values, in the order of `ids[axis]`."""
        return self.table[axis].iloc[np.unique(self.ids[axis], return_index=True)[1]].tolist()

    def _add_specimens(self) -> None:
        table = self.table
        systems = table.system.unique().tolist()
        found = dict(zip(systems, specimens_in(systems), strict=True))
        specimen = table.system.map(found).replace({"blood": "whole blood", "": "other"})
        unspecified = table.system.str.contains(_UNSPECIFIED) & ~table.system.str.contains("urine")
        table["specimen"] = specimen.mask(unspecified, "unspecified")
        table["unusual_system"] = table.system.str.contains(r"from|.\^|\+| and |unspecified duration")
        table["group"] = table.specimen.map(specimen_group)
        # Laboratories use the serum, plasma and whole blood codes of a test for one another.
        plain_blood = table.specimen.isin(["serum or plasma", "whole blood"]) & (table.system.str.count(" ") < 4)
        table["site"] = table.system.mask(plain_blood & ~table.unusual_system, "blood")


def _parse(name: str, given_property: str, given_system: str, scale: str, time: str) -> tuple[str, ...]:
    main, _, challenge = name.partition(" --")
    main, _, method = main.partition(" by ")
    found = _WITH_PROPERTY.fullmatch(main) or _WITHOUT_PROPERTY.fullmatch(main)
    short_name, bracket, system = (found["analyte"], found["property"], found["system"]) if found else (main, "", "")
    system, adjusted, adjustment = (system or "").partition(" adjusted ")
    remark = found["remark"].replace("(viral load)", "") if found else ""
    challenge = f"{remark} {adjusted}{adjustment} {challenge}".strip()
    measure = _property(given_property) or _property(bracket)
    if not measure and scale.lower()[:3] in ("ord", "nom", "nar", "doc"):
        measure = "finding"
    duration = _DURATION.match(system)
    system = system[duration.end() :] if duration else system or given_system
    timed = duration[0] if duration else time if time[:1].isdigit() else ""
    short_name, _, standard = short_name.partition(" standardized per ")
    analyte, method = short_name, method or standard
    if bracket and measure in _PART_OF_THE_NAME and not short_name.isupper():
        analyte += " " + (measure if measure == "distribution width" else bracket)
    return short_name, analyte.lower(), measure, system.lower(), timed, method, challenge
