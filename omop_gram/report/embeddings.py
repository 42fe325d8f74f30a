"""GRAM's two figures: a t-SNE map of the codes by chapter, and the attention that a code pays its ancestors."""

from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from sklearn.manifold import TSNE

from omop_gram.privacy import FEWEST_PATIENTS
from omop_gram.terminology.packaged import code_name

MOST_ON_MAP = 1000
TREES = 6
_CODE = ["vocabulary_id", "code"]
_COLOURS = [mpl.colors.to_hex(colour) for start in (0, 1) for colour in mpl.colormaps["tab20"](range(start, 20, 2))]


def code_map(embedding: pd.DataFrame) -> dict[str, Any] | None:
    """`points` lie in the unit square. None if too few codes are common enough to show."""
    codes = _common(embedding).head(MOST_ON_MAP)
    if len(codes) < 10:
        return None
    tsne = TSNE(perplexity=min(30, len(codes) // 3), metric="cosine", max_iter=500, random_state=0)
    places = tsne.fit_transform(np.stack(codes.embedding))
    x, y = ((places - places.min(0)) / np.ptp(places, axis=0).clip(1e-9)).T
    chapters = codes.chapter.fillna("No chapter")
    colours = dict(zip(chapters.value_counts().index, _COLOURS[:-1], strict=False))
    chapters = chapters.where(chapters.isin(colours), "Others")
    colours |= {"Others": _COLOURS[-1]} if (chapters == "Others").any() else {}
    points = codes.assign(x=x, y=y, label=_labels(codes), colour=chapters.map(colours))
    return {"points": points[["x", "y", "label", "colour"]].to_dict("records"), "colours": colours}


def attention_trees(attention: pd.DataFrame) -> list[dict[str, Any]]:
    """From the commonest code to the rarest that may be shown, each with its ancestors from the root down."""
    has_ancestors = attention.groupby(_CODE).position.transform("max") > 0
    codes = _common(attention[has_ancestors & (attention.position == 0)])
    chosen = codes.iloc[np.unique(np.geomspace(1, len(codes), TREES).round().astype(int) - 1)] if len(codes) else codes
    trees = []
    for code, label in zip(chosen.itertuples(), _labels(chosen), strict=True):
        nodes = attention[(attention.vocabulary_id == code.vocabulary_id) & (attention.code == code.code)]
        nodes = nodes.assign(name=nodes.ancestor_name.where(nodes.position > 0, code.code))
        trees.append({"label": label, "nodes": nodes.sort_values("position", ascending=False).to_dict("records")})
    return trees


def _common(codes: pd.DataFrame) -> pd.DataFrame:
    return codes[codes.n_people >= FEWEST_PATIENTS].sort_values(["n_people", *_CODE], ascending=[False, True, True])


def _labels(codes: pd.DataFrame) -> list[str]:
    return [
        f"{code} {code_name(vocabulary, code) or f'({vocabulary})'}" for vocabulary, code in codes[_CODE].to_numpy()
    ]
