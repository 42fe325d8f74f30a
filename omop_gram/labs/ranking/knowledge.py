"""All that is known about the LOINC codes before a site's own codes are seen."""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
import pandas as pd

from omop_gram.labs.catalogue import Catalogue, suitability
from omop_gram.labs.ranking.fitted import POPULARITY, popularity_of_rank
from omop_gram.labs.reference import Reference
from omop_gram.labs.text.name_index import NameIndex
from omop_gram.labs.units.spelling import Unit, read_unit
from omop_gram.ragged import Members, group_max


class Knowledge:
    """Arrays with one entry for each concept of the catalogue. Popularity and commonness run from 0 to 1."""

    def __init__(self, names: NameIndex, references: Sequence[pd.DataFrame], popularity: pd.DataFrame) -> None:
        self.names, self.catalogue = names, names.catalogue
        catalogue = self.catalogue
        self.reference = Reference(references, catalogue)
        self.popularity = concept_popularity(catalogue, popularity) | {"elsewhere": self.reference.frequency}
        self.commonness = np.mean(list(self.popularity.values()), axis=0)
        self.of_analyte = Members(catalogue.ids["analyte"])
        examples = _example_units(catalogue, popularity)
        first = examples[~examples.index.duplicated()]
        self.usual_dimension = np.array([unit.dimension for unit in first], object)
        self.usual_scale = np.array([unit.scale for unit in first], float)
        reported = pd.concat([examples, pd.Series(self.reference.units, self.reference.concept, object)])
        self.reported_units = reported[np.array([unit.kind != "" for unit in reported], bool)]  # indexed by concept

    def best_of(self, axis: str, values: np.ndarray) -> np.ndarray:
        """For each concept, the highest value among the concepts that share this axis with it."""
        ids = self.catalogue.ids[axis]
        return group_max(ids, values, len(ids))[ids]


def _example_units(catalogue: Catalogue, popularity: pd.DataFrame) -> pd.Series:
    """Indexed by concept: LOINC's example units, or else the one that ships, or else the empty unit."""
    shipped = catalogue.table.loinc.map(popularity.set_index("loinc").ucum).fillna("")
    given = catalogue.table.example_units
    return given.where(given != "", shipped).str.split(";").explode().astype(object).map(read_unit)


def concept_popularity(catalogue: Catalogue, popularity: pd.DataFrame) -> dict[str, np.ndarray]:
    """Each kind of POPULARITY, by concept. A rank in the user's own LOINC table can raise the one that ships."""
    known = popularity.set_index("loinc")[POPULARITY].reindex(catalogue.table.loinc).fillna(0)
    found = {name: known[name].to_numpy(float) for name in POPULARITY}
    return found | {"listed": np.maximum(found["listed"], popularity_of_rank(catalogue.table["rank"]).to_numpy())}


def index_names(catalogue: Catalogue, popularity: pd.DataFrame) -> NameIndex:
    """An analyte counts as common as its commonest concept."""
    commonness = np.max(list(concept_popularity(catalogue, popularity).values()), axis=0)
    return NameIndex(catalogue, group_max(catalogue.ids["analyte"], commonness, len(catalogue.values("analyte"))))


class UnitFit:
    """How a site's units go with each concept."""

    def __init__(self, knowledge: Knowledge, units: Sequence[Unit]) -> None:
        catalogue = knowledge.catalogue
        self._ids = catalogue.ids
        properties = catalogue.values("property")
        fits = [suitability(unit, name) for unit in units for name in properties]
        self._property = np.array(fits, np.int8).reshape(len(units), len(properties))
        self.usual_dimension = UsualUnits(knowledge, units, lambda unit: unit.dimension)
        # Counts per low-power and per high-power field have one dimension and scale, but are not one unit.
        self.usual_unit = UsualUnits(
            knowledge, units, lambda unit: f"{unit.dimension} {unit.scale:.3g} {'LPF' in unit.ucum}"
        )

    def suitability(self, unit: np.ndarray, concept: np.ndarray) -> np.ndarray:
        """How each of the site's units, given by its number, goes with the property of the concept beside it."""
        return self._property[unit, self._ids["property"][concept]]


class UsualUnits:
    """Whether a concept's family is reported elsewhere in a unit like a site's. Units with one `key` are alike."""

    def __init__(self, knowledge: Knowledge, units: Sequence[Unit], key: Callable[[Unit], str]) -> None:
        self._family, reported = knowledge.catalogue.ids["family"], knowledge.reported_units
        column, keys = pd.factorize(reported.map(cache(key)))
        # family x key. The last column stays empty, for the keys that are not found and so get -1.
        self._used = np.zeros((len(self._family), len(keys) + 1), bool)
        self._used[self._family[reported.index], column] = True
        self._readings = [keys.get_indexer([key(unit.readings[n]) for unit in units]) for n in (0, -1)]
        self.is_known = self._used.any(axis=1)[self._family]  # by concept: it is reported in any unit at all

    def include(self, unit: np.ndarray, concept: np.ndarray) -> np.ndarray:
        """An ambiguous spelling may be usual in either of its readings."""
        first, second = (self._used[self._family[concept], column[unit]] for column in self._readings)
        return first | second
