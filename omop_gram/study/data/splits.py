"""Which people train, validate and test.

A person's part follows from their id and the seed alone. So it stays the same as a warehouse grows, and two models
with one seed can be compared on people whom neither trained on, though no model stores an id.
"""

from dataclasses import replace

import numpy as np

from omop_gram.errors import InputError
from omop_gram.study.data.population import Population
from omop_gram.study.data.records import Records
from omop_gram.study.definition import Design

TEST_SHARE = 0.15
VALIDATION_SHARE = 0.10
_LATE_SHARE = 0.25

Fold = tuple[np.ndarray, np.ndarray]  # rows to train on, rows to validate on
Part = tuple[float, float]  # the people whose draw lies in this range
HELD_OUT, EVERYONE = (0.0, TEST_SHARE), (0.0, 1.0)


def draws(person_ids: np.ndarray, seed: int, purpose: int = 0) -> np.ndarray:
    """A fixed, uniform number in [0, 1) for each person, by SplitMix64."""
    mixed = np.asarray(person_ids, np.int64).view(np.uint64)
    for salt in (seed, purpose):
        mixed = mixed + np.uint64((salt + 1) * 0x9E3779B97F4A7C15 % 2**64)
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
            mixed = (mixed ^ mixed >> np.uint64(shift)) * np.uint64(factor)
    return (mixed >> np.uint64(11)) / 2.0**53


def is_held_out(person_ids: np.ndarray, seed: int, part: Part = HELD_OUT) -> np.ndarray:
    """By default, the people whom no saved model with this seed learns from, whatever its design."""
    drawn = draws(person_ids, seed)
    return (drawn >= part[0]) & (drawn < part[1])


def split(study: Population, records: Records, design: Design, seed: int, part: Part = HELD_OUT) -> Population:
    """Adds `person_id` and `is_test`. By time, every training outcome is known before the first test index date."""
    ids = records.people.person_id.to_numpy()[study.entries.person]
    entries = study.entries.assign(person_id=ids, is_test=is_held_out(ids, seed, part))
    if design.split == "person" or entries.empty:
        return replace(study, entries=entries)
    latest_testable = max((entries.day + entries.days).max() - max(design.horizons), entries.day.min())
    cutoff = np.quantile(entries.day[entries.day <= latest_testable], 1 - _LATE_SHARE, method="higher")
    is_early = entries.day + design.gap_days + max(design.horizons) <= cutoff
    if not is_early.any():
        raise InputError("The index dates are too close together for a split by time. Split by person.")
    entries["is_test"] |= ~entries.person.isin(entries.person[is_early])
    kept = np.where(entries.is_test, entries.day >= cutoff, is_early)
    return replace(study, entries=entries).keep("Early for training, or late for testing", kept)


def folds(person_ids: np.ndarray, count: int, seed: int) -> list[Fold]:
    """From three folds on, everyone validates once. Fewer validate on a tenth of all people each, as in the paper."""
    share = 1 / count if count >= 3 else VALIDATION_SHARE / (1 - TEST_SHARE)
    fold = draws(person_ids, seed, purpose=1) // share
    if not np.isin(np.arange(count), fold).all():
        raise InputError(f"{len(np.unique(person_ids))} people are too few to train and validate {count} networks on.")
    return [(np.flatnonzero(fold != number), np.flatnonzero(fold == number)) for number in range(count)]
