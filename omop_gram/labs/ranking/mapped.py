"""What a site's mapped codes teach about its other codes."""

from dataclasses import dataclass

import numpy as np

from omop_gram.labs.catalogue import Catalogue
from omop_gram.labs.codes import Site
from omop_gram.labs.linking.pairs import Pairs, Partners
from omop_gram.labs.ranking.network import Lists, Network
from omop_gram.labs.units.spelling import CONTRADICTS
from omop_gram.ragged import Best, Members, pair_key, pick

LEVELS = ("concept", "family", "analyte")
MOST_TEACHERS = 2000  # Training on a site reads no more codes than this.


class Mapped:
    def __init__(self, catalogue: Catalogue, site: Site, concept: np.ndarray, network: Network) -> None:
        """`concept` is each row's mapping, or -1; `network` is the pair model."""
        self.site, self.concept, self.network, self.ids = site, concept, network, catalogue.ids
        self.rows = np.flatnonzero(self.concept >= 0)
        self.uses = np.bincount(self.concept[self.rows], minlength=len(catalogue))
        self._sound = self.rows[
            catalogue.suitability(concept[self.rows], list(map(site.unit, self.rows.tolist()))) != CONTRADICTS
        ]
        self.pairs = Pairs(site)
        self.partners = Partners(self.pairs, self.rows, self.concept[self.rows])
        self.of_code = Members(site.code_id[self.rows])

    @property
    def teachers(self) -> np.ndarray:
        """The rows to train on. A mapping that its own unit contradicts is no example to follow."""
        return np.sort(np.random.default_rng(0).permutation(self._sound)[:MOST_TEACHERS])

    def pair_lists(self) -> Lists:
        teachers = self.teachers
        at, right = self.partners.of(teachers, own_code=False)
        family = self.ids["family"][self.concept]
        return self.pairs.lists(teachers[at], right, family[teachers[at]] == family[right])

    def lessons(self, rows: np.ndarray, *, own_code: bool) -> Lessons:
        code, partner, probability = np.empty(0, int), np.empty(0, int), np.empty(0)
        if len(self.rows):
            code, partner = self.partners.of(rows, own_code=own_code)
            probability = self.pairs.probabilities(self.network, rows[code], partner)
        return Lessons(self, rows, own_code, code, partner, self.concept[partner], probability)


@dataclass(frozen=True)
class Lessons:
    """The mapped partners of a batch of codes, with the chance that each is the same test."""

    mapped: Mapped
    rows: np.ndarray
    own_code: bool
    code: np.ndarray
    partner: np.ndarray
    concept: np.ndarray
    probability: np.ndarray

    def measures(self, code: np.ndarray, concept: np.ndarray) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """Also each candidate's likeliest partner, or -1."""
        mapped = self.mapped
        measures: dict[str, np.ndarray] = {}
        owner, sibling = mapped.of_code.of(mapped.site.code_id[self.rows])
        sibling = mapped.rows[sibling]
        hidden = sibling == self.rows[owner] if self.own_code else np.ones(len(owner), bool)
        letters = (mapped.pairs.letters[self.rows[self.code]] * mapped.pairs.letters[self.partner]).sum(axis=1)
        for level in LEVELS:
            ids = mapped.ids[level]
            linked = Best(self.code, ids[self.concept], self.probability).score(code, ids[concept])
            own = np.sort(pair_key(owner[hidden], ids[mapped.concept[sibling[hidden]]]))
            keys = pair_key(code, ids[concept])
            uses = (
                np.bincount(ids, mapped.uses)[ids[concept]]
                - np.searchsorted(own, keys, "right")
                + np.searchsorted(own, keys)
            )
            measures |= {
                f"linked {level}": linked,
                f"faintly linked {level}": linked**0.3,
                f"spelled like {level}": Best(self.code, ids[self.concept], letters).score(code, ids[concept]),
                f"{level} used here": uses > 0,
                f"{level} uses": np.log1p(uses) / 3,
            }
        measures["sibling preferred"] = measures["family uses"] - measures["concept uses"]
        at = Best(self.code, self.concept, self.probability).position(code, concept)
        return measures, pick(self.partner, at, -1)
