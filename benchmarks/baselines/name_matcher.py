"""Mapping by the name alone, in the manner of Usagi: the cosine of TF-IDF vectors of letter triples."""

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer

RANKS = 5
_AT_ONCE = 200  # Codes, which bounds the memory that their similarities take.


def candidates(codes: pd.DataFrame, loinc: pd.DataFrame) -> pd.DataFrame:
    """For each of `codes` (code, unit, name, specimen), the codes of LOINC's table with the closest long names."""
    vectoriser = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 3), strip_accents="unicode", dtype=np.float32)
    theirs = vectoriser.fit_transform(loinc.LONG_COMMON_NAME).T.tocsr()
    ours = vectoriser.transform(codes.reindex(columns=["name", "specimen"], fill_value="").agg(" ".join, axis=1))
    best = np.vstack(
        [
            np.argsort(-(ours[start : start + _AT_ONCE] @ theirs).toarray(), kind="stable")[:, :RANKS]
            for start in range(0, len(codes), _AT_ONCE)
        ]
    )
    row, place = np.indices(best.shape).reshape(2, -1)
    return codes[["code", "unit"]].iloc[row].assign(rank=place + 1, loinc=loinc.LOINC_NUM.to_numpy()[best.ravel()])
