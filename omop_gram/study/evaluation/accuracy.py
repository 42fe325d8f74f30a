"""Accuracy@k: how often a label of the next visit is among the k that were scored highest."""

import numpy as np
import pandas as pd
from scipy import sparse

from omop_gram.study.evaluation.metrics import resamples
from omop_gram.study.next_visit import NextVisitStudy, Scorer

KS = (5, 10, 20, 30)
GROUPS = ("0-20", "20-40", "40-60", "60-80", "80-100")  # percentiles of the labels' frequency in training

Figures = dict[tuple[str, str], np.ndarray]  # by metric and label group: a figure followed by its resamples


def accuracies(study: NextVisitStudy, scorer: Scorer, max_visits: int) -> Figures:
    """On the test people. `accuracy` averages the labels' recalls; `pooled_accuracy` weighs labels by their number."""
    test = study.parts[1]
    found = []
    for batch, scores in scorer(study.but_last(test).latest(max_visits)):
        truth = study.visit_labels.take(batch.visits + 1)
        rows, own = scores[truth.owners], scores[truth.owners, truth.values][:, None]
        is_ahead = (rows > own) | ((rows == own) & (np.arange(scores.shape[1]) < truth.values[:, None]))
        found.append((batch.rows[batch.history[truth.owners]], truth.values, is_ahead.sum(1)))
    person, label, rank = (np.concatenate(part) for part in zip(*found, strict=True))
    return recalls(person, label, rank, len(test), study.frequencies)


def recalls(person: np.ndarray, label: np.ndarray, rank: np.ndarray, people: int, frequencies: np.ndarray) -> Figures:
    """From each true label's rank, counted from 0."""
    counted = [np.ones(len(rank)), *(rank < k for k in KS)]
    tables = [sparse.csr_array((each.astype(float), (label, person)), (len(frequencies), people)) for each in counted]
    totals, *hits = np.stack([[table @ counts for table in tables] for counts in resamples(np.arange(people))], 1)
    by_frequency = np.array_split(np.argsort(frequencies, kind="stable"), len(GROUPS))
    figures = {}
    for group, labels in [*zip(GROUPS, by_frequency, strict=True), ("all", np.arange(len(frequencies)))]:
        total = totals[:, labels]
        for k, hit in zip(KS, hits, strict=True) if total[0].any() else []:
            with np.errstate(invalid="ignore"):  # A resample may lack a whole group.
                recall = np.nansum(hit[:, labels] / total, 1) / (total > 0).sum(1)
                figures[f"accuracy@{k}", group] = recall
                figures[f"pooled_accuracy@{k}", group] = hit[:, labels].sum(1) / total.sum(1)
    return figures


def by_group(table: pd.DataFrame, metric: str) -> pd.DataFrame:
    """One metric, with a row for each model and a column for each group, as in the paper."""
    rows = table[table.metric == metric]
    wide = rows.pivot(index="model", columns="label_group", values="value")
    return wide.reindex(rows.model.unique()).reset_index()
