"""Scores the people at risk, a chunk at a time."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import special

from omop_gram.errors import InputError
from omop_gram.progress import bar
from omop_gram.ragged import blocks
from omop_gram.study.data.histories import Histories, read_histories
from omop_gram.study.data.population import Population, scored_population
from omop_gram.study.data.records import as_dates, split_nodes
from omop_gram.study.data.source import Source
from omop_gram.study.definition import Design
from omop_gram.study.models import explanations
from omop_gram.study.models.saved_model import Origin, SavedModel
from omop_gram.study.work_list import reasons, work_list

log = logging.getLogger(__name__)

CHUNK = 500_000  # diagnoses


@dataclass(frozen=True)
class Scores:
    predictions: pd.DataFrame  # a row for each entry and horizon
    work_list: pd.DataFrame
    population: Population
    unseen_share: float  # of the diagnoses, whose code the model never saw
    unreadable_share: float  # of the diagnoses, which it cannot read through an equivalent or an ancestor either


def score(source: Source, model: SavedModel, asked: Design, explained: Callable[[pd.DataFrame], None] | None) -> Scores:
    """`asked` may narrow the ages. `explained` is given each chunk's explanations, which may be too many to hold."""
    source, design = _with_earlier_outcomes(source, model.origin), _design(source, model.origin, asked)
    population = scored_population(source, design, model.origin.scope)
    if (entries := population.entries).empty:
        raise InputError(
            f"Nobody is at risk. Entries left after each step: {population.explained()}. "
            "--as-of sets the day, and --target-cohort gives each person their own."
        )
    records, vocabulary = source.records, model.risk.reader.vocabulary
    entries = entries.assign(
        person_id=records.people.person_id.to_numpy()[entries.person], index_date=as_dates(entries.day)
    )
    ancestors = vocabulary.read(source.meanings)
    chunks = blocks(records.known(entries.person.to_numpy(), entries.day.to_numpy())[1] + 1, CHUNK)
    risks, uses = np.empty((len(entries), len(design.horizons))), np.zeros(len(records.codes), np.int64)
    why = np.full(len(entries), None)
    with bar(f"Scoring {len(entries):,} histories", len(entries)) as advance:
        for rows in chunks:
            chunk = entries.iloc[rows]
            histories = read_histories(records, chunk)
            risks[rows] = special.expit(model.risk.logits(histories.sequences, ancestors))
            uses += np.bincount(histories.sequences.visits.values, minlength=len(uses))
            if explained:
                effects = explanations.effects(model.risk, histories.sequences, ancestors)
                explained(_explanations(effects, histories, chunk, records.codes))
                of_age = explanations.age_effects(model.risk, histories.sequences)
                why[rows] = reasons(effects, of_age, records.ages(chunk), source.meanings)
            advance(len(rows))

    unreadable = vocabulary.require_readable(ancestors, uses)
    unseen = float(uses @ [code not in vocabulary.codes for code in records.codes] / max(uses.sum(), 1))
    if unseen > 0.2:
        log.warning("The model never saw the codes of %.0f%% of the diagnoses. Validate it here.", 100 * unseen)
    shared = {"gap_days": design.gap_days, "model_id": model.id}
    predictions = entries.loc[entries.index.repeat(len(design.horizons)), ["person_id", "index_date"]]
    predictions = predictions.assign(horizon_days=np.tile(design.horizons, len(entries)), risk=risks.ravel(), **shared)
    listed = entries.assign(horizon_days=design.horizon_days, risk=risks[:, 0], reasons=why, **shared)
    return Scores(predictions.reset_index(drop=True), work_list(listed, source, design), population, unseen, unreadable)


def _with_earlier_outcomes(source: Source, origin: Origin) -> Source:
    """Those of the outcome cohort, if there is one here, and those that the records show, since it may be stale."""
    if not source.outcome_is_cohort and not origin.signs.can_tell and origin.design.lookback_days != 0:
        raise InputError(
            f"The model predicts {origin.outcome_name} of the warehouse where it was trained, and the diagnoses "
            "do not show who has that outcome already. Give that cohort's id here with --outcome-cohort."
        )
    if source.outcome_is_cohort and not origin.signs.is_heart_failure and origin.design.lookback_days is not None:
        return source
    earlier = [source.outcomes] * source.outcome_is_cohort + [origin.signs.outcomes(source)]
    return replace(source, outcomes=pd.concat(earlier))


def _design(source: Source, origin: Origin, asked: Design) -> Design:
    if origin.is_biased and source.cohort is None:
        raise InputError(
            "This model comes from release 0.1.0, whose default design gives too high risks on most hospitals' data. "
            "Retrain it: leave out --model, or use `omop-gram run --retrain`. It still scores a --target-cohort."
        )
    if origin.has_target_cohort and source.cohort is None:
        log.warning("The model was trained on a target cohort, and may be wrong for others. See --target-cohort.")
    if origin.scope.periods not in (None, source.period_kind):
        kinds = origin.scope.periods, source.period_kind
        log.warning(
            "The model learned from periods of %s, and these are of %s. Recalibrate it with `validate`.", *kinds
        )
    washout = origin.design.washout(origin.has_target_cohort or source.cohort is not None)
    youngest, oldest = (
        [age for each in (origin.design, asked) if (age := getattr(each, name)) is not None]
        for name in ("min_age", "max_age")
    )
    return replace(
        origin.design, washout_days=washout, min_age=max(youngest, default=None), max_age=min(oldest, default=None)
    )


def _explanations(effects: pd.DataFrame, histories: Histories, entries: pd.DataFrame, codes: list[str]) -> pd.DataFrame:
    by_code = explanations.strongest(effects, "code", explanations.TOP_CODES)
    by_visit = explanations.strongest(effects, "visit", explanations.TOP_VISITS)
    used, position = np.unique(by_code.code, return_inverse=True)
    parts = split_nodes(codes[number] for number in used)
    by_code = by_code.assign(kind="code", **{name: parts[name].array.take(position) for name in parts})
    by_visit = by_visit.assign(kind="visit", visit_date=as_dates(histories.days[by_visit.visit]))
    rows = pd.concat([by_code, by_visit], ignore_index=True)
    return rows.join(entries[["person_id", "index_date"]].iloc[rows.history].reset_index(drop=True))
