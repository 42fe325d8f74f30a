"""The models to beat, tuned on the same people as ours."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse, special

from omop_gram.gram.sequences import Sequences
from omop_gram.gram.settings import ModelSettings
from omop_gram.ragged import blocks
from omop_gram.study.data import splits
from omop_gram.study.data.histories import AGE_AND_SEX, CONTEXT
from omop_gram.study.models import logistic
from omop_gram.study.models.reader import Reader
from omop_gram.study.models.risk_model import Sample, linear_features
from omop_gram.study.models.vocabulary import Coded

_TREE_NODES = 80
_TREE_DEPTHS = (2, 4)


def _features(
    training: Coded, settings: ModelSettings, seed: int, context: slice
) -> Callable[[Sequences], sparse.csr_array]:
    """Which nodes a history has, then the chosen columns of its context."""
    reader = Reader.learn(training, settings, seed)
    ancestors = reader.vocabulary.read(training.meanings)

    def features(sequences: Sequences) -> sparse.csr_array:
        chosen = replace(sequences, context=reader.scaled_context(sequences)[:, context])
        return linear_features(chosen, ancestors, len(reader.vocabulary.nodes))

    return features


def logistic_regression(
    settings: ModelSettings, context: slice, training: Sample, test: Coded, seed: int
) -> np.ndarray:
    """Risks, with a ridge penalty chosen by five-fold cross-validation."""
    training = training.take(training.thinned(settings, seed))
    features = _features(training.histories, settings, seed, context)
    folds = splits.folds(training.person_ids, 5, seed)
    weights = logistic.tuned_ridge(
        features(training.histories.sequences), training.labels, training.unseen, folds
    ).weights
    return _in_blocks(test, lambda part: special.expit(logistic.logits_of(features(part), weights)))


def gradient_boosting(training: Sample, test: Coded, seed: int) -> np.ndarray:
    """Risks from all the context and the most telling nodes. Validation picks the trees' depth and number."""
    from sklearn.ensemble import HistGradientBoostingClassifier  # A second to import, and scoring never needs it.

    training = training.take(training.thinned(ModelSettings(), seed))
    features = _features(training.histories, ModelSettings(), seed, slice(None))
    matrix, labels, weights = features(training.histories.sequences), training.labels, training.weights
    fit, held = splits.folds(training.person_ids, 5, seed)[0]
    nodes = matrix[fit, : -len(CONTEXT)]
    association = np.abs((labels[fit] - labels[fit].mean()) @ nodes) / np.sqrt(nodes.sum(0) + 50)
    columns = np.append(np.argsort(-association, kind="stable")[:_TREE_NODES], np.arange(-len(CONTEXT), 0))
    dense = matrix[:, columns].toarray()
    trees = partial(HistGradientBoostingClassifier, l2_regularization=10, max_features=0.3, random_state=seed)
    tried = [
        trees(max_depth=depth, max_iter=500, early_stopping=True, n_iter_no_change=15).fit(
            dense[fit],
            labels[fit],
            weights[fit],
            X_val=dense[held],
            y_val=labels[held],
            sample_weight_val=weights[held],
        )
        for depth in _TREE_DEPTHS
    ]
    best = max(tried, key=lambda model: model.validation_score_.max())
    rounds = max(int(best.validation_score_.argmax()), 1)
    final = trees(max_depth=best.max_depth, max_iter=rounds, early_stopping=False).fit(dense, labels, weights)
    return _in_blocks(test, lambda part: final.predict_proba(features(part)[:, columns].toarray())[:, 1])


def _in_blocks(test: Coded, risks: Callable[[Sequences], np.ndarray]) -> np.ndarray:
    return np.concatenate([risks(test.sequences.take(rows)) for rows in blocks(test.sequences.lengths, 30_000)])


BASELINES: dict[str, Callable[[Sample, Coded, int], np.ndarray]] = {
    "logistic regression": partial(logistic_regression, ModelSettings(ancestors="none", min_people=1), AGE_AND_SEX),
    # It has all the model's inputs, so the network gets no credit for what the hierarchy alone gives.
    "logistic regression with ancestors": partial(logistic_regression, ModelSettings(), slice(None)),
    "gradient boosting": gradient_boosting,
}
