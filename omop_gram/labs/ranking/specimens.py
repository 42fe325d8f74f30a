"""How the specimen that a local code states, or leaves unsaid, goes with each concept's."""

import numpy as np
import pandas as pd

from omop_gram.labs.catalogue import Catalogue
from omop_gram.labs.codes import Site
from omop_gram.labs.text.reading import specimen_group

_PLAIN_BLOOD = ("serum or plasma", "whole blood", "red blood cells")
VESSELS = ("arterial blood", "venous blood", "mixed venous blood", "capillary blood")
# What each relation adds to the rough score that draws up the shortlist.
_RELATIONS = {
    "same specimen": 2.0,
    "same special specimen": 2.5,
    "same kind of specimen": 1.5,
    "blood as serum": 1.8,
    "blood as whole blood": 1.8,
    "serum for whole blood": 1.2,
    "vessel dropped": 1.5,
    "vessel added": 0.6,
    "unsaid serum": 1.6,
    "unsaid blood": 1.5,
    "unsaid urine": 0.7,
    "unsaid other": 0.3,
    "general fluid": 1.2,
    "particular fluid": 0.5,
    "no specimen": 1.0,
    "specimen contradicts": -1.0,
}


def relation(ours: str, theirs: str) -> str:
    our_group, their_group = specimen_group(ours), specimen_group(theirs)
    if ours == theirs or (ours, theirs) == ("urine", "urine sediment"):
        return "same specimen" if ours in ("blood", "serum or plasma", "whole blood") else "same special specimen"
    if (ours, theirs) == ("red blood cells", "serum or plasma"):
        return "specimen contradicts"
    if theirs == "unspecified":
        return "no specimen"
    if theirs in VESSELS and ours in ("", "blood", *_PLAIN_BLOOD):
        return "vessel added"
    if not ours:
        group = their_group if their_group in ("blood", "urine") else "other"
        return "unsaid serum" if theirs == "serum or plasma" else f"unsaid {group}"
    if our_group == their_group:
        if ours == "blood":
            return "blood as serum" if theirs == "serum or plasma" else "blood as whole blood"
        if ours in VESSELS:
            both_venous = "venous" in ours and "venous" in theirs
            return "specimen contradicts" if theirs in VESSELS and not both_venous else "vessel dropped"
        return "serum for whole blood" if theirs == "serum or plasma" else "same kind of specimen"
    if theirs == "body fluid" and our_group not in ("blood", "urine"):
        return "general fluid"
    return "particular fluid" if ours == "body fluid" and theirs.endswith(" fluid") else "specimen contradicts"


class SpecimenFit:
    def __init__(self, catalogue: Catalogue, site: Site) -> None:
        self._ours, stated = pd.factorize(site.specimen)
        self._theirs = catalogue.ids["specimen"]
        numbers = {name: number for number, name in enumerate(_RELATIONS)}
        specimens = catalogue.values("specimen")
        relations = [numbers[relation(ours, theirs)] for ours in stated for theirs in specimens]
        self._relations = np.array(relations, int).reshape(len(stated), len(specimens))
        self._timed = site.timed | np.array(["/time" in kind and "volume/" not in kind for kind in site.kind], bool)
        self._collected = (catalogue.table.duration != "").to_numpy()
        self._whole_day = catalogue.table.duration.str.startswith("24").to_numpy()
        # Silence means blood at a site that names its other specimens, and the more so if it never names blood.
        plain = np.isin(site.specimen, ("blood", *_PLAIN_BLOOD))
        others = min(1, 20 * ((site.group != "blood") & (site.group != "")).sum() / max(len(site), 1))
        self._silence = (site.specimen == "") * others * (1 - plain.sum() / max(len(site), 1))
        self._is_blood = (catalogue.table.group == "blood").to_numpy()
        self._is_other = ~self._is_blood & (catalogue.table.specimen != "unspecified").to_numpy()
        self._unusual = catalogue.table.unusual_system.to_numpy()

    def rough(self, row: np.ndarray, concept: np.ndarray) -> np.ndarray:
        worth = np.array(list(_RELATIONS.values()))[self._relations]
        timing = 0.6 * (self._timed[row] == self._whole_day[concept]) - 0.7 * self._unusual[concept]
        return worth[self._ours[row], self._theirs[concept]] + timing

    def measures(self, row: np.ndarray, concept: np.ndarray) -> dict[str, np.ndarray]:
        found = self._relations[self._ours[row], self._theirs[concept]]
        timed, collected = self._timed[row], self._collected[concept]
        return {name: found == number for number, name in enumerate(_RELATIONS)} | {
            "both timed": timed & self._whole_day[concept],
            "timing dropped": timed & ~collected,
            "timing added": collected & ~(timed & self._whole_day[concept]),
            "blood by silence": self._silence[row] * self._is_blood[concept],
            "other despite silence": self._silence[row] * self._is_other[concept],
            "unusual system": self._unusual[concept],
        }
