"""Metrics and fits against scikit-learn, or against figures worked out by hand."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, special
from sklearn import metrics as reference
from sklearn.linear_model import LogisticRegression

from omop_gram.gram.settings import ModelSettings
from omop_gram.study.data import splits
from omop_gram.study.data.follow_up import OUTCOME, FollowUp
from omop_gram.study.evaluation.accuracy import recalls
from omop_gram.study.evaluation.curves import curves
from omop_gram.study.evaluation.metrics import Scored, evaluate, verdict
from omop_gram.study.models import logistic
from omop_gram.study.models.search import random_search

RANDOM = np.random.default_rng(0)
RISKS = special.expit(RANDOM.normal(-2, 1, 3000)).round(2).clip(0.01)  # with ties
LABELS = RANDOM.random(3000) < RISKS


def test_metrics_of_a_resample_equal_scikit_learns():
    counts, scored = np.random.default_rng(1).poisson(1, len(RISKS)).astype(float), Scored(RISKS, LABELS)
    for ours, theirs in [
        (scored.auroc, reference.roc_auc_score),
        (scored.auprc, reference.average_precision_score),
        (scored.brier, reference.brier_score_loss),
    ]:
        assert ours(counts) == pytest.approx(theirs(LABELS, RISKS, sample_weight=counts))
    fit = LogisticRegression(alpha=1e-9, tol=1e-9).fit(special.logit(RISKS)[:, None], LABELS, counts)
    assert scored.calibration_slope(counts) == pytest.approx(fit.coef_[0, 0], abs=1e-3)
    shifted = special.expit(special.logit(RISKS) + scored.calibration_intercept(counts))
    assert counts @ shifted == pytest.approx(counts @ LABELS, rel=1e-5)


def test_net_benefit():
    scored = Scored(np.array([0.9, 0.5, 0.3, 0.2, 0.1]), np.array([1, 0, 0, 1, 1]))
    assert scored.net_benefit(np.ones(5), 0.2) == pytest.approx((2 - 2 * 0.25) / 5)


def test_figures_at_a_threshold():
    scored = Scored(np.array([0.9, 0.5, 0.3, 0.2, 0.1]), np.array([1, 0, 0, 1, 1]), threshold=0.4)
    figures = (scored.sensitivity, scored.specificity, scored.ppv, scored.n_flagged, scored.observed_over_expected)
    assert [figure(np.ones(5)) for figure in figures] == pytest.approx([1 / 3, 1 / 2, 1 / 2, 2, 3 / 2])


def test_intervals_count_people_and_match_the_standard_error():
    ids = np.arange(len(RISKS))
    once = evaluate({"a": RISKS}, LABELS, ids, ("auroc", "brier")).set_index("metric")
    fourfold = evaluate({"a": RISKS.repeat(4)}, LABELS.repeat(4), ids.repeat(4), ("auroc", "brier")).set_index("metric")
    pd.testing.assert_frame_equal(once[["low", "high"]], fourfold[["low", "high"]])
    error = np.std((RISKS - LABELS) ** 2) / len(RISKS) ** 0.5
    assert once.high["brier"] - once.low["brier"] == pytest.approx(2 * 1.96 * error, rel=0.15)


def test_the_verdict_says_when_a_baseline_wins():
    noise = np.random.default_rng(2).random(len(RISKS))
    risks = {"ours": (RISKS + noise) / 2, "logistic regression": RISKS, "coin": np.full(len(RISKS), 0.5)}
    said = verdict(evaluate(risks, LABELS, np.arange(len(RISKS)), ("auroc",)).assign(subgroup="all"))
    assert said.startswith("Logistic regression beats the model by 0.1")
    assert "The model beats coin" in said
    assert "chance" not in said


def test_curves():
    points = dict(
        list(
            curves({"ours": RISKS}, FollowUp(np.ones(len(RISKS), int), LABELS * OUTCOME), 1)
            .query("model == 'ours'")
            .groupby("curve")
        )
    )
    roc = points["roc"]
    assert reference.auc(roc.x, roc.y) == pytest.approx(reference.roc_auc_score(LABELS, RISKS), abs=0.002)
    assert points["precision_recall"].y.iloc[-1] == pytest.approx(LABELS.mean())
    assert np.abs(points["calibration"].x - points["calibration"].y).max() < 0.06
    assert points["calibration"].n_entries.sum() == len(RISKS)


def test_the_tuned_ridge_is_the_best_that_scikit_learn_finds():
    random = np.random.default_rng(0)
    features = (random.random((2000, 60)) < 0.1).astype(float)
    labels = random.random(2000) < special.expit(features @ random.normal(0, 0.5, 60) - 1)
    folds = splits.folds(np.arange(2000), 5, 0)

    def held_out_loss(strength):
        fits = [(LogisticRegression(alpha=strength).fit(features[fit], labels[fit]), held) for fit, held in folds]
        return sum(
            reference.log_loss(labels[held], fit.predict_proba(features[held]), normalize=False) for fit, held in fits
        )

    best = min(10 ** -np.arange(-3, 1, 0.5), key=held_out_loss)
    expected = LogisticRegression(alpha=best, tol=1e-8).fit(features, labels)
    found = logistic.tuned_ridge(sparse.csr_array(features), labels, np.zeros(2000), folds).weights
    np.testing.assert_allclose(found, [*expected.coef_[0], *expected.intercept_], atol=0.01)


def test_accuracy_at_k_averages_labels_and_also_pools_them():
    # Ten labels, so the rarest group is labels 0 and 1. Label 0 is found once in three, label 1 once in one.
    person, label, rank = np.array([[0, 0, 4], [1, 0, 5], [2, 0, 40], [0, 1, 0], [1, 9, 7]]).T
    found = {key: values[0] for key, values in recalls(person, label, rank, 3, np.arange(10)).items()}
    assert found["accuracy@5", "0-20"] == pytest.approx((1 / 3 + 1) / 2)
    assert found["pooled_accuracy@5", "0-20"] == 2 / 4
    assert (found["accuracy@5", "80-100"], found["accuracy@10", "80-100"]) == (0, 1)
    assert found["pooled_accuracy@10", "all"] == 4 / 5
    assert ("accuracy@5", "40-60") not in found


def test_the_search_keeps_to_its_budget_and_picks_the_lowest_loss():
    tried = []
    best = random_search(ModelSettings(), 6, 0, lambda settings: tried.append(settings) or settings.l2)
    assert len(set(tried)) == 7
    assert (best.l2, best.members) == (min(settings.l2 for settings in tried), ModelSettings().members)
