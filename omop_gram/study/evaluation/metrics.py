"""How good risks are, with 95% intervals from resampling people: one person's entries are not independent."""

from collections.abc import Iterator, Mapping
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import special

from omop_gram.study.models import logistic

RESAMPLES = 300
LEAST_IN_GROUP = 5  # cases, and non-cases
_AGES = {"age under 50": (-1, 50), "age 50 to 64": (50, 65), "age 65 to 79": (65, 80), "age 80 and over": (80, 200)}


class Scored:
    """One model's risks. Each metric takes `counts`: how often each entry is in a resample."""

    def __init__(self, risks: np.ndarray, labels: np.ndarray) -> None:
        self.risks, self.labels = risks, labels.astype(float)
        self.logits = special.logit(risks.clip(1e-9, 1 - 1e-9))
        self._rank = np.unique(-risks, return_inverse=True)[1]  # ties share one

    def auroc(self, counts: np.ndarray) -> float:
        cases, others = self._by_rank(counts)
        return others @ (cases.cumsum() - cases / 2) / (cases.sum() * others.sum())

    def auprc(self, counts: np.ndarray) -> float:
        """Average precision."""
        cases, others = self._by_rank(counts)
        return cases @ (cases.cumsum() / np.maximum((cases + others).cumsum(), 1)) / cases.sum()

    def brier(self, counts: np.ndarray) -> float:
        return counts @ (self.risks - self.labels) ** 2 / counts.sum()

    def calibration_slope(self, counts: np.ndarray) -> float:
        return logistic.exact(self.logits, self.labels, np.ones(1), 1e-6, counts, start=self._calibration)[0]

    def calibration_intercept(self, counts: np.ndarray) -> float:
        """With the slope held at 1: the shift that makes the risks add up to the cases."""
        shift = 0.0
        for _ in range(50):
            risks = special.expit(self.logits + shift)
            step = counts @ (self.labels - risks) / (counts @ (risks * (1 - risks)))
            shift += np.clip(step, -2, 2)
            if abs(step) < 1e-3:
                break
        return shift

    def net_benefit(self, counts: np.ndarray, threshold: float | None = None) -> float:
        """By default at the share of cases, where treating all and treating none are both worth nothing."""
        threshold = threshold or self.labels.mean()
        worth = self.labels - (1 - self.labels) * threshold / (1 - threshold)
        return counts @ (worth * (self.risks >= threshold)) / counts.sum()

    @cached_property
    def _calibration(self) -> np.ndarray:
        return logistic.exact(self.logits, self.labels, np.ones(1), 1e-6)

    def _by_rank(self, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        cases = np.bincount(self._rank, counts * self.labels)
        return cases, np.bincount(self._rank, counts) - cases


METRICS = ("auroc", "auprc", "brier", "calibration_slope", "calibration_intercept", "net_benefit")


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
    low, high = np.nanquantile(values[1:], [0.025, 0.975])
    return {"value": values[0], "low": low, "high": high}


def evaluate(
    risks: Mapping[str, np.ndarray], labels: np.ndarray, person_ids: np.ndarray, metrics: tuple[str, ...] = METRICS
) -> pd.DataFrame:
    """A row for each model and metric. `auroc_lead` is the first model's AUROC less this one's, on the same draws."""
    scored = {model: Scored(its_risks, labels) for model, its_risks in risks.items()}
    values: dict[tuple[str, str], list[float]] = {(model, metric): [] for model in risks for metric in metrics}
    for counts in resamples(person_ids, labels):
        for (model, metric), found in values.items():
            found.append(getattr(scored[model], metric)(counts))
    ours, *others = risks
    values |= {
        (other, "auroc_lead"): np.subtract(values[ours, "auroc"], values[other, "auroc"]).tolist() for other in others
    }
    rows = [{"model": model, "metric": metric, **interval(found)} for (model, metric), found in values.items()]
    return pd.DataFrame(rows).assign(n_entries=len(labels), n_people=len(np.unique(person_ids)), n_cases=labels.sum())


def evaluate_subgroups(
    risks: Mapping[str, np.ndarray], labels: np.ndarray, person_ids: np.ndarray, ages: np.ndarray, sexes: np.ndarray
) -> pd.DataFrame:
    groups = {"all": np.ones(len(labels), bool), "female": sexes == "F", "male": sexes == "M"}
    groups |= {name: (ages >= youngest) & (ages < oldest) for name, (youngest, oldest) in _AGES.items()}
    tables = [
        evaluate({model: each[rows] for model, each in risks.items()}, labels[rows], person_ids[rows]).assign(
            subgroup=name
        )
        for name, rows in groups.items()
        if min(labels[rows].sum(), (~labels[rows]).sum()) >= LEAST_IN_GROUP
    ]
    return pd.concat(tables, ignore_index=True)


def verdict(metrics: pd.DataFrame) -> str:
    """Says plainly how the first model stands against each baseline."""
    sentences = []
    for row in metrics[(metrics.metric == "auroc_lead") & (metrics.subgroup == "all")].itertuples():
        low, high = sorted(np.sign(row.value or 1) * np.array([row.low, row.high]))
        margin = f"by {abs(row.value):.3f} AUROC (95% interval {low:.3f} to {high:.3f})"
        who = f"The model beats {row.model}" if row.value >= 0 else f"{row.model.capitalize()} beats the model"
        sentences.append(f"{who} {margin}{'' if low > 0 else ', which may be chance'}.")
    return " ".join(sentences)


def headline(metrics: pd.DataFrame) -> list[dict[str, object]]:
    """One row for each model: its figures on everyone, and the interval of its AUROC."""
    overall = metrics[(metrics.subgroup == "all") & (metrics.metric != "auroc_lead")]
    return [
        {"model": model, "auroc": auroc.value, "low": auroc.low, "high": auroc.high}
        | dict(zip(rows.metric, rows.value, strict=True))
        for model, rows in overall.groupby("model", sort=False)
        for auroc in rows[rows.metric == "auroc"].itertuples()
    ]
