"""Finds the analytes that local names may mean.

A term matches when the local words cover its words and its words cover the local ones, rare words counting most.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import sparse

from omop_gram.labs.text import words
from omop_gram.labs.text.name_index import DETAILS, NUMERATOR, OFFICIAL, NameIndex
from omop_gram.labs.text.reading import NameReading
from omop_gram.ragged import Best, Members, entries, group_max, pair_key, pick, top, top_of_rows

TERMS_KEPT = 100  # For each wording of a name.
FAINTEST = 0.25  # The lowest score that counts as a match.
_AT_ONCE = 100  # Wordings. Each shares a word with thousands of terms, and small products are the quicker.
_EXACT, _ALL, _NEARLY_ALL = 0.98, 0.95, 0.9  # Shares of a name or term, with room for rounding and spelling.
_UNKNOWN_WORD, _UNKNOWN_SHORT_WORD = 0.7, 0.4  # Times the rarest known word's weight. Short is up to three letters.
_TIE_BREAK = 0.01  # Among equal matches, an official name is shown before a synonym.
_SOFT_MAXIMUM = 12  # The root of a sum of such high powers is close to a maximum, which no matrix product gives.


class NameMatches:
    """The best terms for a batch of names: flat arrays `code` (a position in `readings`), `term`, `analyte`, `score`.

    A name has one or more wordings, such as its own words and their translation. Each is matched by itself.
    """

    def __init__(self, index: NameIndex, readings: Sequence[NameReading]) -> None:
        self.index, self._readings = index, readings
        wordings = [(code, wording) for code, reading in enumerate(readings) for wording in reading.wordings]
        self._code = np.array([code for code, _ in wordings], int)
        self._wording = np.repeat(np.arange(len(wordings)), [len(wording) for _, wording in wordings])
        self._word, local = pd.factorize(np.array([word for _, wording in wordings for word in wording], object))
        self._similar = index.similar_words(local.tolist())
        weight = self._weights(local.tolist())[self._word]
        # Of each word in its wording. `said` is wording x LOINC word, and `_said` is code x LOINC word.
        self._share = weight / np.bincount(self._wording, weight)[self._wording]
        said = self._spread(np.ones_like(weight), self._wording, len(wordings))
        self._said = self._spread(np.ones_like(weight), self._code[self._wording], len(readings))
        shares = self._spread(self._share, self._wording, len(wordings))
        parts = np.array_split(np.arange(len(wordings)), 1 + len(wordings) // _AT_ONCE)
        found = [self._best_terms(rows, said, shares) for rows in parts]
        self.code, self.term, self.score, self._of_name, self._of_term = map(np.concatenate, zip(*found, strict=True))
        self.analyte = index.analyte[self.term]
        self._covered = {axis: self._cover(index.details[axis]) for axis in DETAILS}

    def _weights(self, local: list[str]) -> np.ndarray:
        """A local word weighs what its closest known word does. Unknown words count less, and short ones least."""
        best = self._similar.tocoo()
        closest = top(best.row, best.data, 1)
        weights = np.array([_UNKNOWN_WORD if len(word) > 3 else _UNKNOWN_SHORT_WORD for word in local])
        weights *= self.index.weights.max(initial=1)
        weights[best.row[closest]] = self.index.weights[best.col[closest]]
        return weights

    def _spread(self, amount: np.ndarray, row: np.ndarray, size: int) -> sparse.csr_array:
        """For each row and LOINC word, the most that one of the row's local words gives it."""
        found = self._similar[self._word].tocoo()
        value = (found.data * amount[found.row]).astype(np.float32)
        kept = Best(row[found.row], found.col, value).positions
        return sparse.csr_array((value[kept], (row[found.row[kept]], found.col[kept])), (size, self._similar.shape[1]))

    def _best_terms(self, rows: np.ndarray, said: sparse.csr_array, shares: sparse.csr_array) -> list[np.ndarray]:
        """Some wordings' matches: code, term, score, and the shares of the name and of the term that the other covers.

        The score is the geometric mean of those two shares.
        """
        index = self.index
        # wording x term. `said` and `shares` have their entries in the same places, and so have these two.
        of_terms, of_names = (said[rows] * index.weights).tocsr() @ index.terms, shares[rows] @ index.terms
        likely = np.flatnonzero(of_terms.data * of_names.data > FAINTEST**2 * index.term_weights[of_terms.indices])
        term = of_terms.indices[likely]
        of_term, of_name = of_terms.data[likely] / index.term_weights[term], np.minimum(of_names.data[likely], 1)
        score = np.sqrt(of_term * of_name) * index.credit[term]
        row, at = top_of_rows(np.searchsorted(likely, of_terms.indptr), score + index.term_commonness[term], TERMS_KEPT)
        return [self._code[rows[row]], term[at], score[at], of_name[at], of_term[at]]

    def _cover(self, details: sparse.csr_array) -> sparse.csr_array:
        """code x detail: how much of each detail's words the name has. Cubing mutes loose matches."""
        weighted = (details * self.index.weights).tocsr()
        return ((self._said.power(3) @ weighted.T) * (1 / np.maximum(weighted.sum(axis=1), 1e-6))).tocsr()

    def details(self, code: np.ndarray, concept: np.ndarray) -> dict[str, np.ndarray]:
        """How much of each candidate's method, challenge and system the name spells out."""
        ids = self.index.catalogue.ids
        return {f"{axis} said": entries(self._covered[axis], code, ids[axis][concept]) for axis in DETAILS}

    def measures(self, code: np.ndarray, concept: np.ndarray) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """The features of each candidate's name; and the term that matched it best, or -1."""
        index, analyte = self.index, self.index.catalogue.ids["analyte"][concept]
        standing = index.standing[self.term]
        at = Best(self.code, self.analyte, self.score + _TIE_BREAK * standing).position(code, analyte)
        term, score = pick(self.term, at, -1), pick(self.score, at)

        pairs, pair = np.unique(pair_key(self.code, self.analyte), return_inverse=True)

        def best(worth: np.ndarray) -> np.ndarray:
            """The best score among the matches of each candidate's analyte, when each counts for its `worth`."""
            return pick(group_max(pair, (self.score * worth).astype(np.float32), len(pairs))[pair], at)

        details = self.details(code, concept)
        explained, by_analyte = self._explained(code, concept)
        has_challenge = np.diff(index.details["challenge"].indptr)[index.catalogue.ids["challenge"][concept]] > 0
        measures = {
            "name": score,
            "name cubed": score**3,  # It parts good matches from fair ones.
            "exact name": score > _EXACT,
            "of name": pick(self._of_name, at),
            "of term": pick(self._of_term, at),
            "whole term": best(self._of_term > _NEARLY_ALL),
            "official name": best(standing == OFFICIAL),
            "exact official name": best(standing == OFFICIAL) > _EXACT,
            "own name": best(~index.taken[self.term] & (standing != NUMERATOR)),
            "unshared name": best(index.shared[self.term] ** -0.25),
            "numerator only": score - best(standing != NUMERATOR),
            "term weight": score * np.log1p(pick(index.term_weights, term)) / 3,
            "letters": self._letters(code, term),
            "explained": explained,
            "all explained": explained > _ALL,
            "explained by details": (2 * (explained - by_analyte)).clip(0, 1),
            "challenge unsaid": has_challenge * (1 - details["challenge said"]),
            "analyte said": self._analyte_said(code, analyte),
        }
        return measures | details, term

    def _letters(self, code: np.ndarray, term: np.ndarray) -> np.ndarray:
        """The share of letter pairs that the name and the term have in common, however the words are cut."""
        terms, back = np.unique(term, return_inverse=True)
        ours = words.letter_grams([reading.letters for reading in self._readings], 2)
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
        sharp = self._similar.astype(float).power(_SOFT_MAXIMUM)
        holders = {"analyte": index.bags} | {axis: index.details[axis].T for axis in DETAILS}
        # For each axis: how well each word of each wording is found in the candidate's value of that axis.
        found = [
            entries((sharp @ held).tocsr(), self._word[at], index.catalogue.ids[axis][concept[candidate[slot]]])
            for axis, held in holders.items()
        ]
        explained = []
        for powers in (sum(found), found[0]):
            of_word = np.minimum(powers ** (1 / _SOFT_MAXIMUM), 1) * self._share[at]
            explained.append(group_max(candidate, np.bincount(slot, of_word, len(wording)).astype(float), len(code)))
        return explained
