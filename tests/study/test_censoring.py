"""Censoring and competing death, against statsmodels' survival estimators and against risks that are known."""

import numpy as np
import pytest
from scipy import sparse, special
from sklearn.metrics import brier_score_loss, roc_auc_score
from statsmodels.duration.survfunc import CumIncidenceRight, SurvfuncRight

import omop_gram
from omop_gram.study.data import splits
from omop_gram.study.data.follow_up import CENSORED, DEATH, OUTCOME, FollowUp
from omop_gram.study.evaluation.metrics import Scored
from omop_gram.study.models import logistic
from omop_gram.warehouse.results.tables.prediction import HF_TEST_PREDICTION, of_study

HORIZON = 1000


def drawn(count, *, deaths=1.0, sick_leave=0.0):
    """Constant hazards that rise with a sickness, which gives the true risk in closed form."""
    random = np.random.default_rng(0)
    sickness = random.normal(size=count)
    outcome, death = 0.12 * np.exp(sickness) / HORIZON, deaths * 0.3 * np.exp(sickness / 2) / HORIZON + 1e-12
    loss = 0.7 * np.exp(sick_leave * sickness) / HORIZON
    times = np.ceil([random.exponential(1 / rate) for rate in (outcome, death, loss)])
    follow_up = FollowUp(times.min(0).astype(int), np.array([OUTCOME, DEATH, CENSORED])[times.argmin(0)])
    return sickness, follow_up, outcome / (outcome + death) * -np.expm1(-(outcome + death) * HORIZON)


def test_the_observed_risk_is_aalen_and_johansens():
    _, follow_up, risks = drawn(3000)
    theirs = CumIncidenceRight(follow_up.days, follow_up.ending)
    for horizon in (30, 365, HORIZON):
        ours = Scored(risks, follow_up.cases(horizon), follow_up.weights(horizon)).observed(np.ones(3000))
        assert ours == pytest.approx(theirs.cinc[0][theirs.times <= horizon][-1], rel=1e-9)


def test_without_deaths_it_is_kaplan_and_meiers():
    _, follow_up, risks = drawn(1500, deaths=0)
    theirs = SurvfuncRight(follow_up.days, follow_up.ending == OUTCOME)
    ours = Scored(risks, follow_up.cases(HORIZON), follow_up.weights(HORIZON)).observed(np.ones(1500))
    assert ours == pytest.approx(1 - theirs.surv_prob[theirs.surv_times <= HORIZON][-1])


def test_auroc_and_brier_score_are_those_of_inverse_censoring_weights():
    _, follow_up, risks = drawn(3000)
    days, is_censored, labels = follow_up.days, follow_up.ending == CENSORED, follow_up.cases(HORIZON)
    followed = SurvfuncRight(days + 0.5 * is_censored, is_censored)  # A loss comes at the end of its day.
    chance = np.append(1.0, followed.surv_prob)[np.searchsorted(followed.surv_times, np.minimum(days, HORIZON))]
    weights, scored = (~is_censored | (days >= HORIZON)) / chance, Scored(risks, labels, follow_up.weights(HORIZON))
    assert scored.auroc(np.ones(3000)) == pytest.approx(roc_auc_score(labels, risks, sample_weight=weights))
    assert scored.brier(np.ones(3000)) == pytest.approx(brier_score_loss(labels, risks, sample_weight=weights))


@pytest.mark.parametrize("sick_leave", [0, 0.5])
def test_fitted_risks_are_true_though_half_are_lost(sick_leave):
    sickness, follow_up, true = drawn(40_000, sick_leave=sick_leave)
    labels, unseen, columns = (
        follow_up.cases(HORIZON),
        follow_up.unseen(HORIZON),
        np.column_stack([sickness, sickness**2]),
    )
    assert follow_up.lost(HORIZON).mean() > 0.35
    ridge = logistic.tuned_ridge(sparse.csr_array(columns), labels, unseen, splits.folds(np.arange(40_000), 5, 0))
    for weights in (ridge.weights, logistic.exact(columns, labels, np.zeros(2), 1, unseen=unseen)):
        risks, top = special.expit(logistic.logits_of(columns, weights)), sickness > 1.28
        assert risks.sum() / true.sum() == pytest.approx(1, abs=0.05)
        assert risks[top].sum() / true[top].sum() == pytest.approx(1, abs=0.07)
    assert labels[~follow_up.lost(HORIZON)].mean() > 1.1 * true.mean()  # which dropping the lost would give


@pytest.mark.parametrize("outcome", [2, 3], ids=["any death", "cardiac death"])
def test_ten_year_risks_of_death_in_a_survey_that_follows_half_for_less(shared, outcome):
    with omop_gram.connect("duckdb:///:memory:") as warehouse:
        omop_gram.load(
            warehouse,
            *(
                shared / f"data/omop/nhanes/{name}.csv.gz"
                for name in (
                    "person",
                    "cohort",
                    "death",
                    "observation_period",
                    "visit_occurrence",
                    "condition_occurrence",
                )
            ),
        )
        options = {"horizon_days": 3650, "members": 3, "max_epochs": 1, "folds": 3, "explain": False}
        result = omop_gram.predict(warehouse, "death", target_cohort=1, outcome_cohort=outcome, **options)
        test = warehouse.results.read(of_study(HF_TEST_PREDICTION, "death"), model="default")
    assert str(result.as_of) == "2015-12-31"
    assert test.label.isna().mean() > 0.3
    theirs = CumIncidenceRight(test.days_followed, test.ending.map({"censored": 0, "outcome": 1, "death": 2}))
    last = np.flatnonzero(theirs.times <= 3650)[-1]
    assert test.risk.mean() == pytest.approx(theirs.cinc[0][last], abs=1.96 * theirs.cinc_se[0][last])
