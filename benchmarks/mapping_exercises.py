"""A made-up site, generated from LOINC's own names and translations, on which the ranker practises.

Its answers are free of any labeller's habits: a name that states no method means the code that is commonest.
"""

import re

import numpy as np
import pandas as pd

from omop_gram.labs import lexicon
from omop_gram.labs.catalogue import Catalogue
from omop_gram.labs.values import DECILES

_UNITS = {"mass concentration": "mg/L", "molar concentration": "umol/L", "arbitrary concentration": "U/mL"}
_CLUTTER = ["lab2", "xq", "(ext)", "neu", "ii", "acme", "routine", "stat", "zb7"]


def generate(catalogue: Catalogue, popularity: np.ndarray, reference: pd.DataFrame, size: int) -> pd.DataFrame:
    random = np.random.default_rng(0)
    table = catalogue.table
    common = np.flatnonzero(pd.Series(popularity).groupby(catalogue.ids["analyte"]).transform("max") > 0.3)
    chance = np.zeros(len(table))
    chance[common] = 0.0008
    chance += popularity**2.5 * np.where(table.qualitative, 0.3, 1)
    chance[table.concept_name.str.contains(" panel")] = 0
    family = catalogue.ids["family"]
    favour = np.exp(8 * popularity)
    chance = np.bincount(family, chance)[family] * favour / np.bincount(family, favour)[family]
    chosen = table.assign(popularity=popularity).iloc[random.choice(len(table), size, p=chance / chance.sum())]
    synonyms = catalogue.synonyms.to_pandas()
    synonyms = synonyms[synonyms.loinc.isin(chosen.loinc) & ~synonyms.synonym.str.contains(r"[\[:#]|ncn?c|mcnc|scnc")]
    spellings = synonyms.sort_values("synonym").groupby("loinc").synonym.agg(list)
    figures = reference.dropna(subset="p50").drop_duplicates("loinc").set_index("loinc")
    places = {row["specimen"]: lexicon.choices(row["words"]) for row in lexicon.rows("specimens")}
    rows = []
    for number, test in enumerate(chosen.itertuples()):
        name = test.short_name
        if random.random() < 0.4:
            alike = [text for text in spellings.get(test.loinc, []) if len(text.split()) <= len(name.split()) + 1]
            name = random.choice(alike) if alike else name
        name = _abbreviated(re.sub(r"/(100 )?leu\w+$", "", name, flags=re.IGNORECASE), random)
        said = [
            name,
            test.challenge,
            test.duration,
            test.method * (random.random() < (0.5 if test.popularity < 0.3 else 0.1)),
        ]
        said.append(random.choice(_CLUTTER) if random.random() < 0.1 else "")
        specimen = test.specimen if test.specimen in places else ""
        if test.site == "blood":
            specimen = random.choice([specimen, "blood", ""])
        row = {
            "code": str(number),
            "name": " ".join(filter(None, said)),
            "specimen": random.choice(places[specimen][:3]) if specimen else "",
            "unit": (test.example_units.split(";")[0] or _UNITS.get(test.property, "")) * (random.random() < 0.85),
            "n_text" if test.qualitative else "n_results": round(10 ** (5 * test.popularity + random.normal(0.7, 0.6))),
            "loinc": test.loinc,
        }
        if test.loinc in figures.index and random.random() < 0.6:
            row |= _another_population(figures.loc[test.loinc], random)
        rows.append(row)
    return pd.DataFrame(rows).assign(source="")


def _abbreviated(name: str, random: np.random.Generator) -> str:
    if random.random() < 0.75:
        return name
    return " ".join(word[: random.integers(4, 9)] if word.isalpha() else word for word in re.split(r"[\s.]+", name))


def _another_population(figures: pd.Series, random: np.random.Generator) -> dict[str, object]:
    deciles = figures[DECILES].to_numpy(float)
    if deciles[0] > 0:
        logs = np.log(deciles)
        deciles = np.exp(logs[4] + random.normal(0, 0.3) * np.ptp(logs) + (logs - logs[4]) * random.lognormal(0, 0.35))
    return {"unit": figures.ucum, **dict(zip(DECILES, deciles, strict=True))}
