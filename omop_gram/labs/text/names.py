"""Finds the analytes that local names may mean.

A term matches when the local words cover its words and its words cover the local ones, rare words counting most.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import sparse

from omop_gram.labs.arrays import Best, Members, entries, group_max, pair_key, pick, top, top_of_rows
from omop_gram.labs.text import words
from omop_gram.labs.text.name_index import DETAILS, NUMERATOR, OFFICIAL, NameIndex
from omop_gram.labs.text.reading import Reading

TERMS_KEPT = 100
FAINTEST = 0.25


class NameMatches:
    """The matches of a batch of names."""

    def __init__(self, index: NameIndex, readings: Sequence[Reading]) -> None:
        self.index, self._readings = index, readings
        wordings = [(code, wording) for code, reading in enumerate(readings) for wording in reading.wordings]
        self._code = np.array([code for code, _ in wordings], int)
        self._wording = np.repeat(np.arange(len(wordings)), [len(wording) for _, wording in wordings])
        self._word, local = pd.factorize(np.array([word for _, wording in wordings for word in wording], object))
        self._similar = index.similar_words(local.tolist())
        weight = self._weights(local.tolist())[self._word]
        self._share = weight / np.bincount(self._wording, weight)[self._wording]
        said = self._spread(np.ones_like(weight), self._wording, len(wordings))
        self._said = self._spread(np.ones_like(weight), self._code[self._wording], len(readings))
        self._search(said, self._spread(self._share, self._wording, len(wordings)))

    def _weights(self, local: list[str]) -> np.ndarray:
        """A local word weighs what its closest known word does. Unknown words count less, and short ones least."""
        best = self._similar.tocoo()
        closest = top(best.row, best.data, 1)
        weights = np.array([0.7 if len(word) > 3 else 0.4 for word in local]) * self.index.weights.max(initial=1)
        weights[best.row[closest]] = self.index.weights[best.col[closest]]
        return weights

    def _spread(self, amount: np.ndarray, row: np.ndarray, size: int) -> sparse.csr_array:
        """For each row and LOINC word, the most that one of the row's local words gives it."""
        found = self._similar[self._word].tocoo()
        value = (found.data * amount[found.row]).astype(np.float32)
        kept = Best(row[found.row], found.col, value).positions
        return sparse.csr_array((value[kept], (row[found.row[kept]], found.col[kept])), (size, self._similar.shape[1]))

    def _search(self, said: sparse.csr_array, shares: sparse.csr_array) -> None:
        """Finds the best terms: `code`, `term`, `analyte` and `score`, and how much of each side the other covers."""
        index = self.index
        both = (said * index.weights + 1j * shares).tocsr().astype(np.complex64) @ index.terms  # Two sums, one pass.
        likely = np.flatnonzero(both.data.real * both.data.imag > FAINTEST**2 * index.term_weights[both.indices])
        sums, term = both.data[likely], both.indices[likely]
        of_term, of_name = sums.real / index.term_weights[term], np.minimum(sums.imag, 1)
        score = np.sqrt(of_term * of_name) * index.credit[term]
        wording, at = top_of_rows(np.searchsorted(likely, both.indptr), score + index.term_commonness[term], TERMS_KEPT)
        self.code, self.term, self.score = self._code[wording], term[at], score[at]
        self.analyte, self._of_name, self._of_term = index.analyte[self.term], of_name[at], of_term[at]
        self._covered = {axis: self._cover(index.details[axis]) for axis in DETAILS}

    def _cover(self, details: sparse.csr_array) -> sparse.csr_array:
        """code x detail: how much of each method, challenge or system the name spells out."""
        weighted = (details * self.index.weights).tocsr()
        return ((self._said.power(3) @ weighted.T) * (1 / np.maximum(weighted.sum(axis=1), 1e-6))).tocsr()

    def _detail(self, axis: str, code: np.ndarray, concept: np.ndarray) -> np.ndarray:
        return entries(self._covered[axis], code, self.index.catalogue.ids[axis][concept])

    def details(self, code: np.ndarray, concept: np.ndarray) -> np.ndarray:
        return sum((1.5 * self._detail(axis, code, concept) for axis in DETAILS), np.zeros(len(code)))

    def measures(self, code: np.ndarray, concept: np.ndarray) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """Also the term that matched each candidate best, or -1."""
        index, analyte = self.index, self.index.catalogue.ids["analyte"][concept]
        standing = index.standing[self.term]
        at = Best(self.code, self.analyte, self.score + 0.01 * standing).position(code, analyte)
        term, score = pick(self.term, at, -1), pick(self.score, at)

        pairs, pair = np.unique(pair_key(self.code, self.analyte), return_inverse=True)

        def best(worth: np.ndarray) -> np.ndarray:
            return pick(group_max(pair, (self.score * worth).astype(np.float32), len(pairs))[pair], at)

        explained, by_analyte = self._explained(code, concept)
        measures = {
            "name": score,
            "name squared": score**3,
            "exact name": score > 0.98,
            "of name": pick(self._of_name, at),
            "of term": pick(self._of_term, at),
            "whole term": best(self._of_term > 0.9),
            "official name": best(standing == OFFICIAL),
            "exact official name": best(standing == OFFICIAL) > 0.98,
            "own name": best(~index.taken[self.term] & (standing != NUMERATOR)),
            "unshared name": best(index.shared[self.term] ** -0.25),
            "numerator only": score - best(standing != NUMERATOR),
            "term weight": score * np.log1p(pick(index.term_weights, term)) / 3,
            "letters": self._letters(code, term),
            "explained": explained,
            "all explained": explained > 0.95,
            "explained by details": (2 * (explained - by_analyte)).clip(0, 1),
            "challenge unsaid": (np.diff(index.details["challenge"].indptr) > 0)[
                index.catalogue.ids["challenge"][concept]
            ]
            * (1 - self._detail("challenge", code, concept)),
            "analyte said": self._analyte_said(code, analyte),
            **{f"{axis} said": self._detail(axis, code, concept) for axis in DETAILS},
        }
        return measures, term

    def _letters(self, code: np.ndarray, term: np.ndarray) -> np.ndarray:
        """The share of letter pairs that the name and the term have in common, however the words are cut."""
        terms, back = np.unique(term, return_inverse=True)
        ours = words.letter_grams(
            ["".join(reading.wordings[0]) if reading.wordings else "" for reading in self._readings], 2
        )
        theirs = words.letter_grams([self.index.spelled(term) if term >= 0 else "?" for term in terms.tolist()], 2)
        shared = (ours[code] * theirs[back]).sum(axis=1)
        return 2 * shared / (np.diff(ours.indptr)[code] + np.diff(theirs.indptr)[back]) * (term >= 0)

    def _analyte_said(self, code: np.ndarray, analyte: np.ndarray) -> np.ndarray:
        """How much of LOINC's own name for the analyte stands in the local one."""
        weighted = self.index.official[analyte] * self.index.weights
        return (self._said[code] * weighted).sum(axis=1) / np.maximum(weighted.sum(axis=1), 1e-6)

    def _explained(self, code: np.ndarray, concept: np.ndarray) -> list[np.ndarray]:
        """The share of the name that each candidate accounts for: with its details, and by its analyte alone."""
        index = self.index
        candidate, wording = Members(self._code).of(code)
        slot, at = Members(self._wording).of(wording)
        sharp = self._similar.astype(float).power(12)  # A sum of high powers is close to a maximum.
        holders = {"analyte": index.bags} | {axis: index.details[axis].T for axis in DETAILS}
        found = [
            entries((sharp @ held).tocsr(), self._word[at], index.catalogue.ids[axis][concept[candidate[slot]]])
            for axis, held in holders.items()
        ]
        words_found = (np.minimum(part ** (1 / 12), 1) * self._share[at] for part in (sum(found), found[0]))
        return [
            group_max(candidate, np.bincount(slot, part, len(wording)).astype(float), len(code)) for part in words_found
        ]
