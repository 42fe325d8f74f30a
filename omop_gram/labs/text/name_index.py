"""LOINC's names and synonyms, in any language, as terms made of words.

A term is one way to write one analyte, less its specimen.
"""

import re
from bisect import bisect_left
from itertools import compress, pairwise

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from omop_gram.labs.catalogue import Catalogue
from omop_gram.labs.text import words
from omop_gram.labs.text.reading import known
from omop_gram.ragged import Best, group_max, incidence, top

MOST_SHARED = 60  # A synonym of more analytes than this ("Chemistry") names none of them.
NUMERATOR, SYNONYM, OFFICIAL = range(3)  # A term's standing. "Neutrophils" is the numerator of Neutrophils/Leukocytes.
SIMILAR_WORDS = 12
DETAILS = ("method", "challenge", "system")
_AXIS_WORDS = "mcnc scnc acnc ccnc ncnc nfr mfr sfr vfr mrto srto mrat srate mrate mcnt scnt ql qn titr prthr rto"


class NameIndex:
    def __init__(self, catalogue: Catalogue, commonness: np.ndarray) -> None:
        """`commonness`, by analyte, decides which matches are kept when there are too many."""
        self.catalogue, self.commonness = catalogue, commonness
        texts, analyte, standing = _spellings(catalogue)
        details = [catalogue.values(axis) for axis in DETAILS]
        self.texts = texts.dictionary
        owner, split = words.split(pa.concat_arrays([self.texts, *(pa.array(part, pa.string()) for part in details)]))
        written = split.dictionary.to_pylist()
        stem_of, stems = pd.factorize(np.array([words.stem(word) for word in written], object), sort=True)
        self.stems: list[str] = stems.tolist()
        self.numbers = {stem: number for number, stem in enumerate(self.stems)}
        bounds = np.cumsum([0, len(self.texts), *map(len, details)])
        holds = incidence(owner, stem_of[split.indices.to_numpy()], (bounds[-1], len(stems)))
        holds = holds @ self._without(known().fillers)
        spelled, *parts = (holds[start:end] for start, end in pairwise(bounds))
        self.details = dict(zip(DETAILS, parts, strict=True))
        self._index_terms(spelled, texts.indices.to_numpy(), analyte, standing)
        # Compounds are cut only into the words of tests in use: among all of LOINC's, anything can be found.
        in_use = self.word_commonness[stem_of] > 0
        self.whole_words = frozenset(word for word in compress(written, in_use) if len(word) > 4)
        self._grams = words.letter_grams(self.stems)
        self._gram_counts = np.diff(self._grams.indptr)
        self._grams = self._grams.T.tocsr()

    def _without(self, stems: set[str]) -> sparse.csr_array:
        kept = np.flatnonzero([stem not in stems for stem in self.stems])
        return incidence(kept, kept, (len(self.stems), len(self.stems)))

    def _index_terms(
        self, spelled: sparse.csr_array, text: np.ndarray, analyte: np.ndarray, standing: np.ndarray
    ) -> None:
        places = {phrase[0] for phrase in known().specimens if len(phrase) == 1 and phrase not in known().senses}
        forms = sparse.vstack([spelled @ self._without(places | set(_AXIS_WORDS.split())), spelled], format="csr")
        # Official names keep every word: plasma cells are no specimen.
        form = text + (standing == OFFICIAL) * len(self.texts)
        fingerprint = forms.astype(np.int64) @ np.random.default_rng(0).integers(1, 1 << 52, len(self.stems))
        terms = pd.DataFrame(
            {"wording": fingerprint[form], "analyte": analyte, "form": standing * forms.shape[0] + form}
        )
        terms = terms[terms.wording != 0].groupby(["wording", "analyte"], as_index=False).max()
        terms["standing"], terms["form"] = np.divmod(terms.form, forms.shape[0])
        terms["shared"] = terms.groupby("wording").analyte.transform("size")
        terms["taken"] = terms.groupby("wording").standing.transform("max") > terms.standing
        terms = terms[(terms.standing == OFFICIAL) | (terms.shared <= MOST_SHARED)]
        self.analyte, self.standing = terms.analyte.to_numpy(), terms.standing.to_numpy()
        self.shared, self.taken = terms.shared.to_numpy(), terms.taken.to_numpy()  # Taken: another has a better claim.
        # LOINC lists "urea" under urea nitrogen, but a laboratory that writes it means urea.
        self.credit = np.where(self.taken & (self.standing == SYNONYM), 0.85, 1).astype(np.float32)
        self.text = terms.form.to_numpy() % len(self.texts)
        self._words = forms[terms.form.to_numpy()]
        self.terms = self._words.T.tocsr()  # word x term
        self.term_commonness = (0.25 * self.commonness[self.analyte]).astype(np.float32)
        self.official = spelled[text[np.unique(analyte, return_index=True)[1]]]  # analyte x word
        self.bags = self.terms @ incidence(np.arange(len(terms)), self.analyte, (len(terms), len(self.commonness)))
        self.bags.data[:] = 1  # word x analyte
        users = np.diff(self.bags.indptr)
        self.weights = np.log(2 + len(self.commonness) / (users + 10)).astype(np.float32)
        self.term_weights = self.weights @ self.terms
        self.word_commonness = group_max(self.bags.tocoo().row, self.commonness[self.bags.indices], len(users))

    def spelled(self, term: int) -> str:
        start, end = self._words.indptr[term : term + 2]
        return "".join(self.stems[word] for word in self._words.indices[start:end])

    def similar_words(self, local: list[str]) -> sparse.csr_array:
        """How well each local word stands for each of LOINC's: the same, spelled alike, or its abbreviation."""
        grams = words.letter_grams([word if len(word) > 3 and _may_vary(word) else "" for word in local])
        shared = grams @ self._grams
        row = np.repeat(np.arange(len(local)), np.diff(shared.indptr))
        dice = 2 * shared.data / (np.diff(grams.indptr)[row] + self._gram_counts[shared.indices])
        alike = (dice >= 0.55) & (shared.data > 2)
        listed = [(n, *match) for n, word in enumerate(local) for match in self._same_or_longer(word)]
        extra = np.array(listed).reshape(-1, 3)
        row, word = np.r_[row[alike], extra[:, 0]].astype(int), np.r_[shared.indices[alike], extra[:, 1]].astype(int)
        score = np.r_[dice[alike] * 0.95, extra[:, 2]]
        # A word that LOINC knows means itself: creatinine is no misspelling of creatine.
        is_known = group_max(row, (score == 1) * (self.word_commonness[word] > 0) * 1.0, len(local)) > 0
        score = np.where(is_known[row] & (score < 1), 0.75 * score, score)
        kept = Best(row, word, score).positions
        kept = kept[top(row[kept], score[kept] + 0.2 * self.word_commonness[word[kept]], SIMILAR_WORDS)]
        return sparse.csr_array(
            (score[kept].astype(np.float32), (row[kept], word[kept])), (len(local), len(self.stems))
        )

    def _same_or_longer(self, word: str) -> list[tuple[int, float]]:
        found = [(self.numbers[word], 1.0)] if word in self.numbers else []
        start = word if len(word) >= words.SHORTEST_WORD else words.sound(word)
        if len(start) > 2 and _may_vary(word):
            first, end = bisect_left(self.stems, start), bisect_left(self.stems, start + "\uffff")
            longer = first + np.argsort(-self.word_commonness[first:end], kind="stable")[:SIMILAR_WORDS]
            found += [(n, min(0.85, 0.25 + 0.09 * len(start) + 0.25 * len(start) / len(self.stems[n]))) for n in longer]
        return found


def _may_vary(word: str) -> bool:
    """Numbers, Roman ones too, match exactly or not at all."""
    return word.isalpha() and not re.fullmatch("[ivx]+", word)


def _spellings(catalogue: Catalogue) -> tuple[pa.DictionaryArray, np.ndarray, np.ndarray]:
    """Every text that names an analyte, the analyte's number, and the text's standing."""
    table = catalogue.table.assign(number=catalogue.ids["analyte"]).drop_duplicates(["number", "component"])
    aside = r"\(([^()]*)\)"
    metabolite = r"\b(nor|desethyl|hydroxy)([a-z]{6})"  # Laboratories write these apart: "clomipramine, desmethyl".
    own = [
        table.analyte,
        *(table.analyte.str.replace(old, new, regex=True) for old, new in ((aside, ""), (metabolite, r"\1 \2"))),
    ]
    others = [
        table.short_name,
        table.short_name.str.extract(aside)[0].fillna(""),
        table.component.str.replace(r"\^.*", "", regex=True),
    ]
    concept = pc.index_in(catalogue.synonyms["loinc"], pa.array(catalogue.table.loinc, pa.string()))
    synonyms = pa.table({"concept": concept, "text": catalogue.synonyms["synonym"]}).drop_null()
    listed = pc.split_pattern(synonyms["text"].combine_chunks(), ";")  # Athena and LOINC join related names thus.
    of_synonym = catalogue.ids["analyte"][synonyms["concept"].to_numpy()][pc.list_parent_indices(listed).to_numpy()]
    heads = _before(_before(listed.flatten(), " ["), ":")  # The property and the other axes follow.
    texts = pa.concat_arrays([*(pa.array(column.tolist(), pa.string()) for column in own + others), heads])
    analyte = np.r_[np.tile(table.number.to_numpy(), len(own + others)), of_synonym]
    standing = np.where(np.arange(len(analyte)) < len(own) * len(table), OFFICIAL, SYNONYM)
    ratios = np.flatnonzero(np.array(["/" in name for name in catalogue.values("analyte")], bool)[analyte])
    texts = pa.concat_arrays([texts, _before(texts.take(ratios), "/")])
    analyte, standing = np.r_[analyte, analyte[ratios]], np.r_[standing, np.full(len(ratios), NUMERATOR)]
    encoded = pc.dictionary_encode(pc.utf8_trim_whitespace(texts))
    order = pc.sort_indices(encoded.dictionary).to_numpy()  # Engines return rows in different orders.
    numbers = np.argsort(order)[encoded.indices.to_numpy()]
    return pa.DictionaryArray.from_arrays(numbers, encoded.dictionary.take(order)), analyte, standing


def _before(texts: pa.Array, mark: str) -> pa.Array:
    return pc.list_element(pc.split_pattern(texts, mark, max_splits=1), 0)
