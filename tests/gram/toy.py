"""Six codes in a graph of uneven depth, with two parents for one and an inner node that is itself a code."""

import numpy as np
from scipy.stats import mannwhitneyu

from omop_gram.gram.sequences import Sequences
from omop_gram.ragged import Ragged, offsets_of

NODES = 10
ANCESTORS = Ragged.of([[1, 7, 9], [2, 7, 8, 9], [3, 8, 9], [4, 9], [5], [7, 9]])


def roc_auc_score(labels, scores):
    """Without scikit-learn, which these tests must do without."""
    return mannwhitneyu(scores[labels], scores[~labels]).statistic / (labels.sum() * (~labels).sum())


def histories(count, shortest=1, seed=0, longest=5):
    random = np.random.default_rng(seed)
    lengths = random.integers(shortest, longest + 1, count)
    visits = [random.choice(len(ANCESTORS), random.integers(1, 4), replace=False) for _ in range(lengths.sum())]
    visit_context, context = (random.random(shape, np.float32) for shape in ((len(visits), 2), (count, 1)))
    return Sequences(Ragged.of(visits), visit_context, offsets_of(lengths)[:-1], lengths, context)
