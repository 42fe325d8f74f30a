"""Made-up sites on which the ranker practises, generated from LOINC's own names, its translations and the lexicon.

Their answers are free of any labeller's habits: what a name leaves unsaid is as in the commonest code that fits it.
"""

import re
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from omop_gram.labs import lexicon
from omop_gram.labs.catalogue import Catalogue
from omop_gram.labs.text.reading import known
from omop_gram.labs.text.words import stem, word_lists
from omop_gram.labs.values import DECILES


@dataclass(frozen=True)
class Habits:
    names_blood: float  # How often a blood test says so.
    avoids: str  # The property that the site seldom uses where it has the choice.
    counts_text: bool
    breadth: float  # The lower, the more of its tests are rare ones.


EXERCISES = {
    "made-up general hospital": Habits(0.05, "molar concentration", False, 4),
    "made-up university hospital": Habits(0.3, "mass concentration", False, 3),
    "made-up reference laboratory": Habits(0.9, "", True, 2),
}
SIZE = 2000
_UNITS = {"mass concentration": "mg/L", "molar concentration": "umol/L", "arbitrary concentration": "U/mL"}
_CLUTTER = ["lab2", "xq", "(ext)", "zl", "ii", "acme", "routine", "stat", "zb7", "(alt)", "nord", "hb2"]


def generate(site: str, catalogue: Catalogue, popularity: np.ndarray, reference: pd.DataFrame) -> pd.DataFrame:
    """The codes of one of EXERCISES, with their answers. `popularity` is by concept; `reference` lends them values."""
    habits, random = EXERCISES[site], np.random.default_rng(list(EXERCISES).index(site))
    table = catalogue.table.assign(popularity=popularity)
    chosen = table.iloc[random.choice(len(table), SIZE, p=_chances(table, habits))]
    synonyms = catalogue.synonyms.to_pandas()
    synonyms = synonyms[synonyms.loinc.isin(chosen.loinc) & ~synonyms.synonym.str.contains(r"[\[:#]|ncn?c|mcnc|scnc")]
    spellings = synonyms.sort_values("synonym").groupby("loinc").synonym.agg(list)
    figures = reference.dropna(subset="p50").drop_duplicates("loinc").set_index("loinc")
    places = {row["specimen"]: lexicon.choices(row["words"]) for row in lexicon.rows("specimens")}
    rows = []
    for number, test in enumerate(chosen.itertuples()):
        specimen = test.specimen if test.specimen in places else ""
        if test.site == "blood" or specimen == "red blood cells":
            specimen = random.choice([specimen, "blood"]) if random.random() < habits.names_blood else ""
        counted = "n_text" if test.qualitative and habits.counts_text else "n_results"
        row = {
            "code": str(number),
            "name": _name(test, spellings.get(test.loinc, []), random),
            "specimen": random.choice(places[specimen][:3]) if specimen else "",
            "unit": (test.example_units.split(";")[0] or _UNITS.get(test.property, "")) * (random.random() < 0.92),
            counted: round(10 ** (5 * test.popularity + random.normal(0.7, 0.6))),
            "loinc": test.loinc,
        }
        if test.loinc in figures.index and random.random() < 0.6:
            row |= _another_population(figures.loc[test.loinc], random)
        rows.append(row)
    return pd.DataFrame(rows).assign(source="")


def _chances(table: pd.DataFrame, habits: Habits) -> np.ndarray:
    popularity = table.popularity
    chance = popularity**habits.breadth * np.where(table.qualitative, 0.5, 1)
    chance += (popularity.groupby(table.analyte).transform("max") > 0.3) * 0.03**habits.breadth
    # Sums and timings are few in any laboratory, and need the most practice.
    chance *= np.where(table.analyte.str.contains(r"\+") | (table.duration + table.challenge != ""), 3, 1)
    chance[table.concept_name.str.contains(" panel")] = 0
    other = table.property.isin(list(_UNITS)[:2]) & (table.property != habits.avoids)
    has_choice = (popularity * other).groupby([table.analyte, table.group]).transform("max") > 0.2
    chance[has_choice & (table.property == habits.avoids)] *= 0.1
    said = [table.analyte, table.property, table.specimen.mask(table.site == "blood", "blood"), table.duration]
    said.append(table.challenge)
    favour = np.exp(8 * popularity - 2 * table.unusual_system)
    chance = chance.groupby(said).transform("sum") * favour / favour.groupby(said).transform("sum")
    return (chance / chance.sum()).to_numpy()


def _name(test: Any, synonyms: list[str], random: np.random.Generator) -> str:
    name = test.short_name
    if random.random() < 0.3:
        alike = [text for text in synonyms if len(text.split()) <= len(name.split()) + 1]
        name = random.choice(alike) if alike else name
    name = _respelled(re.sub(r"/(100 )?(leu|ery)\w+$", "", name, flags=re.IGNORECASE), random)
    said = [
        _abbreviated(name, random),
        test.challenge,
        test.duration,
        _respelled(test.method.removesuffix(" count"), random) * (random.random() < 0.6 - 0.6 * test.popularity),
        random.choice(_CLUTTER) if random.random() < 0.12 else "",
    ]
    return " ".join(filter(None, said))


def _meaning(text: str) -> frozenset[str]:
    return frozenset(map(stem, word_lists([text])[0])) - known().fillers


@cache
def _spellings() -> dict[frozenset[str], list[str]]:
    rows = [row for row in lexicon.rows("words") if row["english"]]
    return {_meaning(row["english"]): lexicon.choices(row["spellings"]) for row in rows}


def _respelled(text: str, random: np.random.Generator) -> str:
    spellings = _spellings().get(_meaning(text))
    return random.choice(spellings) if spellings and random.random() < 0.6 else text


def _abbreviated(name: str, random: np.random.Generator) -> str:
    if random.random() < 0.8:
        return name
    return " ".join(word[: random.integers(4, 9)] if word.isalpha() else word for word in re.split(r"[\s.]+", name))


def _another_population(figures: pd.Series, random: np.random.Generator) -> dict[str, object]:
    deciles = figures[DECILES].to_numpy(float)
    if deciles[0] > 0:
        logs = np.log(deciles)
        deciles = np.exp(logs[4] + random.normal(0, 0.3) * np.ptp(logs) + (logs - logs[4]) * random.lognormal(0, 0.35))
    return {"unit": figures.ucum, **dict(zip(DECILES, deciles, strict=True))}
