"""All that is known about the LOINC codes before a site's own codes are seen."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from omop_gram.labs.arrays import Members, group_max, incidence
from omop_gram.labs.catalogue import Catalogue, property_kinds
from omop_gram.labs.ranking.fitted import POPULARITY, popularity_of_rank
from omop_gram.labs.reference import Reference
from omop_gram.labs.text.name_index import NameIndex
from omop_gram.labs.units.spelling import Unit, read_unit, suitability


class Knowledge:
    def __init__(self, names: NameIndex, references: Sequence[pd.DataFrame], popularity: pd.DataFrame) -> None:
        self.names, self.catalogue = names, names.catalogue
        catalogue = self.catalogue
        self.reference = Reference(references, catalogue)
        self.popularity = concept_popularity(catalogue, popularity) | {"elsewhere": self.reference.frequency}
        self.commonness = np.mean(list(self.popularity.values()), axis=0)
        shipped = catalogue.table.loinc.map(popularity.set_index("loinc").ucum).fillna("")
        given = catalogue.table.example_units
        self.example_id, examples = pd.factorize(given.where(given != "", shipped))
        self.examples = [[read_unit(part) for part in cell.split(";")] for cell in examples]
        first = [units[0] for units in self.examples]
        self.usual_unit = tuple(
            np.array(part, kind)[self.example_id]
            for part, kind in (([unit.dimension for unit in first], object), ([unit.scale for unit in first], float))
        )
        self.of_analyte = Members(catalogue.ids["analyte"])

    def best_of(self, axis: str, values: np.ndarray) -> np.ndarray:
        """For each concept, the highest value among the concepts that share this axis with it."""
        ids = self.catalogue.ids[axis]
        return group_max(ids, values, len(ids))[ids]


def concept_popularity(catalogue: Catalogue, popularity: pd.DataFrame) -> dict[str, np.ndarray]:
    known = popularity.set_index("loinc")[POPULARITY].reindex(catalogue.table.loinc).fillna(0)
    found = {name: known[name].to_numpy(float) for name in POPULARITY}
    return found | {"listed": np.maximum(found["listed"], popularity_of_rank(catalogue.table["rank"]).to_numpy())}


def index_names(catalogue: Catalogue, popularity: pd.DataFrame) -> NameIndex:
    commonness = np.max(list(concept_popularity(catalogue, popularity).values()), axis=0)
    return NameIndex(catalogue, group_max(catalogue.ids["analyte"], commonness, len(catalogue.values("analyte"))))


class UnitFit:
    """How a site's units go with each concept."""

    def __init__(self, knowledge: Knowledge, units: Sequence[Unit]) -> None:
        catalogue, reference = knowledge.catalogue, knowledge.reference
        self._ids = catalogue.ids
        kinds = [property_kinds().get(name, []) for name in catalogue.values("property")]
        self._property = np.array([[suitability(unit, of) for of in kinds] for unit in units], np.int8)
        self._property = self._property.reshape(len(units), len(kinds))
        examples = knowledge.examples
        example, concept = Members(knowledge.example_id).of(
            np.repeat(np.arange(len(examples)), list(map(len, examples)))
        )
        listed = [unit for of in examples for unit in of] + reference.units
        user, concept = (
            np.r_[example, len(listed) - len(reference.units) + np.arange(len(reference.units))],
            np.r_[concept, reference.concept],
        )
        self._usual = []
        for key in (
            lambda unit: unit.dimension,
            lambda unit: f"{unit.dimension} {unit.scale:.3g} {'LPF' in unit.ucum}",
        ):
            numbers = {name: n for n, name in enumerate(dict.fromkeys(key(unit) for unit in listed if unit.kind))}
            of_listed = np.array([numbers.get(key(unit), len(numbers)) for unit in listed], int)
            used = (
                incidence(self._ids["family"][concept], of_listed[user], (len(catalogue), len(numbers) + 2))
                .astype(bool)
                .toarray()
            )
            ours = [[numbers.get(key(unit.readings[n]), len(numbers) + 1) for n in (0, -1)] for unit in units]
            self._usual.append((used, np.array(ours, int).reshape(-1, 2)))
        self.has_usual = self._usual[0][0][:, :-2].any(axis=1)[self._ids["family"]]

    def suitability(self, unit: np.ndarray, concept: np.ndarray) -> np.ndarray:
        return self._property[unit, self._ids["property"][concept]]

    def usual(self, unit: np.ndarray, concept: np.ndarray) -> list[np.ndarray]:
        """Whether the test is reported elsewhere in a unit of this dimension, and in this very unit."""
        family = self._ids["family"][concept]
        return [used[family, ours[unit, 0]] | used[family, ours[unit, 1]] for used, ours in self._usual]
