"""What a site's mapped codes teach about its other codes."""

import numpy as np

from omop_gram.labs.catalogue import Catalogue
from omop_gram.labs.codes import Site
from omop_gram.labs.linking.pairs import Pairs, Partners
from omop_gram.labs.ranking.network import Lists, Network
from omop_gram.ragged import Best, Members, pair_key, pick

LEVELS = ("concept", "family", "analyte")
MOST_TEACHERS = 2000  # Training on a site reads no more codes than this.


class Mapped:
    def __init__(self, catalogue: Catalogue, site: Site, concept: np.ndarray, network: Network) -> None:
        """`concept` is each row's mapping, or -1; `network` is the pair model."""
        self.site, self.concept, self.network, self.ids = site, concept, network, catalogue.ids
        self.rows = np.flatnonzero(self.concept >= 0)
        self.uses = np.bincount(self.concept[self.rows], minlength=len(catalogue))
        self._sound = self.rows[~catalogue.contradicted(concept[self.rows], site.unit[self.rows])]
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


class Lessons:
    """The mapped partners of some rows. Flat arrays: `code` (a position in `rows`), `partner`, and its `concept`."""

    def __init__(self, mapped: Mapped, rows: np.ndarray, *, own_code: bool) -> None:
        self.mapped, self.rows, self.own_code = mapped, rows, own_code
        self.code, self.partner, self.probability = np.empty(0, int), np.empty(0, int), np.empty(0)
        if len(mapped.rows):
            self.code, self.partner = mapped.partners.of(rows, own_code=own_code)
            # The chance that each pair is the same test.
            self.probability = mapped.pairs.probabilities(mapped.network, rows[self.code], self.partner)
        self.concept = mapped.concept[self.partner]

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
            own_uses = np.searchsorted(own, keys, "right") - np.searchsorted(own, keys)
            uses = np.bincount(ids, mapped.uses)[ids[concept]] - own_uses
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
