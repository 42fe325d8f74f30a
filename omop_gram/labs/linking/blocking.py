"""Blocks of codes that are worth comparing. They overlap, and their size is bounded, so the pairs grow linearly."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import linkage

from omop_gram.labs.codes import Site
from omop_gram.labs.values import coordinates
from omop_gram.ragged import pair_key, split_key

SPLIT_FROM = 15  # As in the paper.
LARGEST_NAMED = 120
_MOST_CLUSTERED = 2000  # Clustering takes memory by the square.


def unit_blocks(site: Site, rows: np.ndarray) -> list[np.ndarray]:
    """The paper's blocks: by unit, after conversion, then by clustering. Codes without a unit may join any other."""
    samples = site.samples[np.flatnonzero(np.isin(site.samples.owner, rows) & ~site.samples.is_range)]
    converted, as_stored = coordinates(samples.scaled), coordinates(samples.deciles)
    by_unit = pd.Series(samples.dimension).groupby(samples.dimension).indices
    blocks = [samples.owner[at][part] for at in by_unit.values() for part in _split(converted[at], SPLIT_FROM - 1)]
    return blocks + [samples.owner[part] for part in _split(as_stored, SPLIT_FROM - 1)]


def named_blocks(site: Site, rows: np.ndarray, labels: np.ndarray) -> list[np.ndarray]:
    """The rows that share a label, such as a likely analyte. A row may have several."""
    points = np.nan_to_num(coordinates(site.deciles[rows]))
    members = pd.Series(labels).groupby(labels).indices.values()
    return [rows[at][part] for at in members for part in _split(points[at], LARGEST_NAMED)]


def pairs_in(blocks: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Each pair once, the lower row first."""
    keys = [np.empty(0, np.int64)]
    for block in map(np.unique, blocks):
        left, right = np.triu_indices(len(block), 1)
        keys.append(pair_key(block[left], block[right]))
    return split_key(np.unique(np.concatenate(keys)))


def _split(points: np.ndarray, largest: int) -> Iterator[np.ndarray]:
    """The largest branches of Ward's tree that have at most `largest` points."""
    if len(points) <= largest:
        yield np.arange(len(points))
    elif len(points) > _MOST_CLUSTERED:
        for half in np.array_split(np.argsort(points[:, points.std(axis=0).argmax()], kind="stable"), 2):
            yield from (half[part] for part in _split(points[half], largest))
    else:
        branches = {point: [point] for point in range(len(points))}
        for number, (left, right, _, size) in enumerate(linkage(points, "ward").astype(int).tolist(), len(points)):
            if size <= largest:
                branches[number] = branches.pop(left) + branches.pop(right)
        yield from map(np.array, branches.values())
