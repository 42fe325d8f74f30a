"""Nothing after an index date, and nothing about a test person, may reach a model."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

import omop_gram
from omop_gram.gram.settings import named
from omop_gram.study.data import splits
from omop_gram.study.data.histories import read_histories
from omop_gram.study.definition import Design
from omop_gram.study.evaluation.metrics import evaluate
from omop_gram.study.experiment import Experiment
from tests.study.hospitals import QUICK, cohort, omop, opened, source_of

pytestmark = pytest.mark.skipif(torch.cuda.is_available(), reason="a GPU adds in no fixed order")
INDEX = pd.Timestamp("2017-03-01")


def recoded(conditions, rows, code):
    unmapped = dict.fromkeys(("condition_concept_id", "condition_source_concept_id"), 0)
    changes = unmapped | {"condition_source_value": code}
    return conditions.assign(
        **{name: conditions[name].mask(rows, to) for name, to in changes.items() if name in conditions}
    )


def test_the_future_changes_neither_features_nor_risks(trained):
    tables = omop(400, seed=5)
    tables["cohort"] = cohort(1, tables["person"].person_id, INDEX)
    visits, conditions, periods = (
        tables[name] for name in ("visit_occurrence", "condition_occurrence", "observation_period")
    )
    is_later = conditions.visit_occurrence_id.isin(visits.visit_occurrence_id[visits.visit_end_date > INDEX])
    cut = tables | {
        "condition_occurrence": conditions[~is_later],
        "visit_occurrence": visits[visits.visit_end_date <= INDEX],
        "observation_period": periods.assign(
            observation_period_end_date=periods.observation_period_end_date.clip(upper=INDEX)
        ),
        "death": tables["death"][tables["death"].death_date <= INDEX],
    }
    found = []
    for variant in (tables, cut, tables | {"condition_occurrence": recoded(conditions, is_later, "428.0")}):
        with opened(variant) as warehouse:
            predictions = omop_gram.predict_hf(warehouse, model=trained.model, target_cohort=1).predictions
        records = source_of(variant).records
        entries = pd.DataFrame(
            {"person": predictions.person_id - 1, "day": INDEX.to_datetime64().astype("M8[D]").astype(int)}
        )
        read = read_histories(records, entries).sequences
        features = [np.array(records.codes)[read.visits.values], read.visits.offsets, read.visit_context, read.context]
        found.append([predictions.person_id, predictions.risk, *features])
    assert len(found[0][0]) > 200
    for variant in found[1:]:
        assert all(map(np.array_equal, found[0], variant, strict=True))


def test_test_people_leave_no_trace_in_the_model():
    tables = omop()
    conditions, person = tables["condition_occurrence"], tables["person"]
    is_changed = splits.is_held_out(conditions.person_id, 0) & (conditions.index % 2 == 0)
    changed = {
        "condition_occurrence": recoded(conditions, is_changed, "010.00"),
        "person": person.assign(year_of_birth=person.year_of_birth.mask(splits.is_held_out(person.person_id, 0), 1900)),
    }
    results = []
    for variant in (tables, tables | changed):
        with opened(variant) as warehouse:
            results.append(omop_gram.predict_hf(warehouse, search=1, **QUICK))
    assert results[0].model_id == results[1].model_id
    assert not results[0].metrics.equals(results[1].metrics)


@pytest.fixture(scope="module")
def unplanted():
    return source_of(omop(4000, planted_risk=False))


@pytest.mark.parametrize("design", ["default", "gap", "time", "cohort", "case_control"])
def test_an_outcome_that_is_independent_of_history_cannot_be_predicted(unplanted, design):
    options = {"gap": {"gap_days": 90}, "time": {"split": "time"}, "case_control": {"case_control": True}}
    if design == "cohort":
        unplanted = replace(unplanted, cohort=unplanted.periods.assign(day=lambda rows: rows.start + 500))
    study = Experiment(unplanted, Design(**options.get(design, {})), seed=0)
    model = study.train(named(members=1, max_epochs=2))[0]
    for test in [study.test, *([study.matched_test()] if design == "case_control" else [])]:
        figure = evaluate(
            {"": model.risks(test.histories)}, test.labels, test.person_ids, ("auroc",), test.weights
        ).iloc[0]
        assert figure.low < 0.5 < figure.high
    # Three in a hundred a year, though one in the matched sets is a case for every five or so.
    assert model.risks(study.test.histories).mean() == pytest.approx(0.035, abs=0.012)
