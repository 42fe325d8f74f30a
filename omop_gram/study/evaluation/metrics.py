"""How good risks are, with 95% intervals from resampling people: one person's entries are not independent."""

from collections.abc import Iterator, Mapping
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import special

from omop_gram.study.models import logistic

RESAMPLES = 300
LEAST_IN_GROUP = 5  # cases, and non-cases
OWN_SCORE, WITH_OWN_SCORE = "your score", "with your score"  # the user's baseline, and the subgroup that has it


class Scored:
    """One model's risks. Each metric takes `counts`: how often each entry is in a resample.

    `weights` make up for censoring: see `FollowUp.weights`. Someone who died without the outcome is a non-case.
    The default `threshold` is the share of cases, where treating all and treating none are both worth nothing.
    """

    def __init__(
        self, risks: np.ndarray, labels: np.ndarray, weights: np.ndarray | float = 1.0, threshold: float | None = None
    ) -> None:
        self.risks, self.labels, self.weights = risks, labels.astype(float), weights
        self.threshold = threshold or self.observed(np.ones(len(labels)))
        self.logits = special.logit(risks.clip(1e-9, 1 - 1e-9))
        self._is_flagged = (risks >= self.threshold).astype(float)
        self._rank = np.unique(-risks, return_inverse=True)[1]  # ties share one

    def auroc(self, counts: np.ndarray) -> float:
        cases, others = self._by_rank(counts)
        return others @ (cases.cumsum() - cases / 2) / (cases.sum() * others.sum())

    def auprc(self, counts: np.ndarray) -> float:
        """Average precision."""
        cases, others = self._by_rank(counts)
        return cases @ (cases.cumsum() / np.maximum((cases + others).cumsum(), 1e-9)) / cases.sum()

    def brier(self, counts: np.ndarray) -> float:
        return self._mean(counts, (self.risks - self.labels) ** 2)

    def observed(self, counts: np.ndarray) -> float:
        """Aalen and Johansen's cumulative incidence, which is Kaplan and Meier's where nothing competes."""
        return self._mean(counts, self.labels)

    def expected(self, counts: np.ndarray) -> float:
        return counts @ self.risks / counts.sum()

    def observed_over_expected(self, counts: np.ndarray) -> float:
        return self.observed(counts) / self.expected(counts)

    def calibration_slope(self, counts: np.ndarray) -> float:
        return logistic.exact(self.logits, self.labels, np.ones(1), 1e-6, counts * self.weights, self._calibration)[0]

    def calibration_intercept(self, counts: np.ndarray) -> float:
        """With the slope held at 1: the shift that makes the risks add up to the cases."""
        shift, counts = 0.0, counts * self.weights
        for _ in range(50):
            risks = special.expit(self.logits + shift)
            step = counts @ (self.labels - risks) / (counts @ (risks * (1 - risks)))
            shift += np.clip(step, -2, 2)
            if abs(step) < 1e-3:
                break
        return shift

    def net_benefit(self, counts: np.ndarray, threshold: float | None = None) -> float:
        threshold = threshold or self.threshold
        worth = self.labels - (1 - self.labels) * threshold / (1 - threshold)
        return self._mean(counts, worth * (self.risks >= threshold))

    def sensitivity(self, counts: np.ndarray) -> float:
        return self._mean(counts * self.labels, self._is_flagged)

    def specificity(self, counts: np.ndarray) -> float:
        return 1 - self._mean(counts * (1 - self.labels), self._is_flagged)

    def ppv(self, counts: np.ndarray) -> float:
        return self._mean(counts * self._is_flagged, self.labels)

    def n_flagged(self, counts: np.ndarray) -> float:
        return counts @ self._is_flagged

    @cached_property
    def _calibration(self) -> np.ndarray:
        return logistic.exact(self.logits, self.labels, np.ones(1), 1e-6, self.weights)

    def _mean(self, counts: np.ndarray, values: np.ndarray) -> float:
        counts = counts * self.weights
        return counts @ values / total if (total := counts.sum()) else np.nan

    def _by_rank(self, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        counts = counts * self.weights
        cases = np.bincount(self._rank, counts * self.labels)
        return cases, np.bincount(self._rank, counts) - cases


CALIBRATION = ("observed", "expected", "observed_over_expected")
AT_THRESHOLD = ("net_benefit", "sensitivity", "specificity", "ppv", "n_flagged")
METRICS = ("auroc", "auprc", "brier", "calibration_slope", "calibration_intercept", *CALIBRATION, *AT_THRESHOLD)
_HEADLINE = ("auprc", "brier", "calibration_slope", "calibration_intercept", "net_benefit", "observed_over_expected")


def resamples(person_ids: np.ndarray, labels: np.ndarray | None = None) -> Iterator[np.ndarray]:
    """First the entries as they are, then RESAMPLES draws of people, without those that lack cases or non-cases."""
    people, person = np.unique(person_ids, return_inverse=True)
    random = np.random.default_rng(0)
    yield np.ones(len(person))
    for _ in range(RESAMPLES):
        counts = np.bincount(random.integers(len(people), size=len(people)), minlength=len(people))[person]
        if labels is None or 0 < counts @ labels < counts.sum():
            yield counts.astype(float)


def interval(values: np.ndarray | list[float]) -> dict[str, float]:
    """Of a figure followed by its resamples."""
    low, high = pd.Series(values[1:], dtype=float).quantile([0.025, 0.975])
    return {"value": values[0], "low": low, "high": high}


def evaluate(
    risks: Mapping[str, np.ndarray],
    labels: np.ndarray,
    person_ids: np.ndarray,
    metrics: tuple[str, ...] = METRICS,
    weights: np.ndarray | float = 1.0,
    threshold: float | None = None,
) -> pd.DataFrame:
    """A row for each model and metric. `auroc_lead` is the first model's AUROC less this one's, on the same draws."""
    scored = {model: Scored(its_risks, labels, weights, threshold) for model, its_risks in risks.items()}
    values: dict[tuple[str, str], list[float]] = {(model, metric): [] for model in risks for metric in metrics}
    for counts in resamples(person_ids, labels):
        for (model, metric), found in values.items():
            found.append(getattr(scored[model], metric)(counts))
    ours, *others = risks
    values |= {
        (other, "auroc_lead"): np.subtract(values[ours, "auroc"], values[other, "auroc"]).tolist() for other in others
    }
    rows = [{"model": model, "metric": metric, **interval(found)} for (model, metric), found in values.items()]
    table = pd.DataFrame(rows)
    table["threshold"] = np.where(table.metric.isin(AT_THRESHOLD), scored[ours].threshold, np.nan)
    return table.assign(n_entries=len(labels), n_people=len(np.unique(person_ids)), n_cases=labels.sum())


def verdict(metrics: pd.DataFrame) -> str:
    """Says plainly how the first model stands against each baseline."""
    sentences = []
    leads = metrics[(metrics.metric == "auroc_lead") & metrics.subgroup.isin(["all", WITH_OWN_SCORE])]
    for row in leads.itertuples():
        low, high = sorted(np.sign(row.value or 1) * np.array([row.low, row.high]))
        margin = f"by {abs(row.value):.3f} AUROC (95% interval {low:.3f} to {high:.3f})"
        who = f"The model beats {row.model}" if row.value >= 0 else f"{row.model.capitalize()} beats the model"
        sentences.append(f"{who} {margin}{'' if low > 0 else ', which may be chance'}.")
    return " ".join(sentences)


def headline(metrics: pd.DataFrame) -> list[dict[str, object]]:
    """One row for each model: its figures on everyone at the main horizon, and the interval of its AUROC."""
    overall = metrics[(metrics.subgroup == "all") & (metrics.horizon_days == metrics.horizon_days.iloc[0])]
    return [
        {"model": model, "auroc": rows.value["auroc"], "low": rows.low["auroc"], "high": rows.high["auroc"]}
        | rows.value[list(_HEADLINE)].to_dict()
        for model, rows in overall.set_index("metric").groupby("model", sort=False)
    ]
