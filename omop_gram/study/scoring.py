"""Scores the people at risk, a chunk at a time."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import special

from omop_gram.errors import InputError
from omop_gram.progress import bar
from omop_gram.ragged import Ragged, blocks
from omop_gram.study.data.histories import Histories, read_histories
from omop_gram.study.data.population import Population, Source, scored_population
from omop_gram.study.data.records import as_dates, split_nodes
from omop_gram.study.models import explanations
from omop_gram.study.models.saved_model import SavedModel

log = logging.getLogger(__name__)

CHUNK = 500_000  # diagnoses


@dataclass(frozen=True)
class Scores:
    predictions: pd.DataFrame
    population: Population
    unseen_share: float  # of the diagnoses, whose code the model never saw
    unreadable_share: float  # of the diagnoses, which it cannot read through an ancestor either


def score(source: Source, model: SavedModel, explained: Callable[[pd.DataFrame], None] | None) -> Scores:
    """`explained` is given each chunk's explanations, which may be too many to hold at once."""
    records, design = source.records, model.origin.design
    population = _at_risk(source, model)
    entries = population.entries
    predictions = pd.DataFrame({"person_id": records.people.person_id.to_numpy()[entries.person]})
    predictions = predictions.assign(index_date=as_dates(entries.day), horizon_days=design.horizon_days)
    ancestors = model.risk.reader.vocabulary.read(records.codes, source.hierarchy)
    chunks = blocks(records.known(entries.person.to_numpy(), entries.day.to_numpy())[1], CHUNK)
    risks, uses = np.empty(len(entries)), np.zeros(len(records.codes), np.int64)
    with bar(f"Scoring {len(entries):,} histories", len(entries)) as advance:
        for rows in chunks:
            histories = read_histories(records, entries.iloc[rows])
            risks[rows] = special.expit(model.risk.logits(histories.sequences, ancestors))
            uses += np.bincount(histories.sequences.visits.values, minlength=len(uses))
            if explained:
                explained(_explanations(model, histories, ancestors, predictions.iloc[rows], records.codes))
            advance(len(rows))

    vocabulary = model.risk.reader.vocabulary
    unreadable = vocabulary.require_readable(ancestors, uses)
    unseen = float(uses @ [code not in vocabulary.codes for code in records.codes] / uses.sum())
    if unseen > 0.2:
        log.warning("The model never saw the codes of %.0f%% of the diagnoses. Validate it here.", 100 * unseen)
    predictions = predictions.assign(gap_days=design.gap_days, risk=risks, model_id=model.id)
    return Scores(predictions, population, unseen, unreadable)


def _at_risk(source: Source, model: SavedModel) -> Population:
    origin = model.origin
    earlier = [source.outcomes[: None if source.outcome_is_cohort else 0]]
    if origin.is_heart_failure:
        earlier.append(source.heart_failure)
    elif not source.outcome_is_cohort:
        log.warning("People who already had the model's outcome are scored too. --outcome-cohort leaves them out.")
    if origin.has_target_cohort and source.cohort is None:
        log.warning("The model was trained on a target cohort, and may be wrong for others. See --target-cohort.")
    design = replace(
        origin.design, washout_days=origin.design.washout(origin.has_target_cohort or source.cohort is not None)
    )
    population = scored_population(replace(source, outcomes=pd.concat(earlier)), design)
    if population.entries.empty:
        raise InputError(f"Nobody is at risk. Entries left after each step: {population.explained()}.")
    return population


def _explanations(
    model: SavedModel, histories: Histories, ancestors: Ragged, entries: pd.DataFrame, codes: list[str]
) -> pd.DataFrame:
    effects = explanations.effects(model.risk, histories.sequences, ancestors)
    by_code = explanations.strongest(effects, "code", explanations.TOP_CODES)
    by_visit = explanations.strongest(effects, "visit", explanations.TOP_VISITS)
    used, position = np.unique(by_code.code, return_inverse=True)
    parts = split_nodes(codes[number] for number in used)
    by_code = by_code.assign(kind="code", **{name: parts[name].array.take(position) for name in parts})
    by_visit = by_visit.assign(kind="visit", visit_date=as_dates(histories.days[by_visit.visit]))
    rows = pd.concat([by_code, by_visit], ignore_index=True)
    whose = entries[["person_id", "index_date"]].iloc[rows.history].reset_index(drop=True)
    return rows.join(whose)


def high_risk_entries(predictions: pd.DataFrame, threshold: float) -> pd.DataFrame:
    """An entry lasts to its horizon, or to the day before the person's next: a cohort's periods may not overlap."""
    high = predictions[predictions.risk >= threshold]
    horizon = high.index_date + pd.to_timedelta(high.gap_days + high.horizon_days, "D")
    following = high.groupby("person_id").index_date.shift(-1) - np.timedelta64(1, "D")
    end = horizon.mask(following < horizon, following)
    return pd.DataFrame({"subject_id": high.person_id, "cohort_start_date": high.index_date, "cohort_end_date": end})
