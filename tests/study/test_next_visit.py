"""`predict-next` and `compare`."""

import numpy as np
import pytest

import omop_gram
from omop_gram.errors import InputError
from omop_gram.gram.settings import MODELS
from omop_gram.study.evaluation.comparison import over_seeds
from omop_gram.study.models.baselines import BASELINES
from omop_gram.warehouse.results.tables.prediction import MODEL_COMPARISON, NEXT_PREDICTION
from tests.study.hospitals import by_hand, hospital, load, omop, opened

# Each is its own CCS category.
CYCLE = ["401.9", "486", "250.00", "272.4", "311", "585.9", "493.90", "285.9", "244.9", "530.81", "599.0", "427.31"]


def test_a_fixed_cycle_of_diagnoses_is_learned_though_no_baseline_sees_it():
    people = {
        person: {"visits": [(step, step, CYCLE[(person + step) % 12]) for step in range(5)]} for person in range(600)
    }
    people[0]["death"] = 9
    with opened(by_hand(people)) as warehouse:
        result = omop_gram.predict_next(warehouse, max_epochs=12)
        stored = warehouse.results.read(NEXT_PREDICTION)
    figures = result.metrics.query("metric == 'pooled_accuracy@5' and label_group == 'all'").set_index("model").value
    assert figures["default"] == 1
    assert figures["most frequent"] == pytest.approx(5 / 12, abs=0.1)
    assert figures["repeat the history"] < figures["most frequent"]
    first = stored[stored["rank"] == 1].set_index("person_id").sort_index()
    assert first.index.tolist() == list(range(1, 600))
    assert (first.label[8], first.label_name[8][:9]) == ("CCS:122", "Pneumonia")  # (8 + 5) % 12 = 1
    assert first.probability.min() > 0.8


def test_repeating_the_history_is_right_when_nothing_changes():
    people = {person: {"visits": [(step, step, CYCLE[person % 12]) for step in range(3)]} for person in range(120)}
    with opened(by_hand(people)) as warehouse:
        metrics = omop_gram.predict_next(warehouse, method="rnn", max_epochs=1).metrics
    assert set(metrics.value[metrics.model == "repeat the history"]) == {1}


def test_too_few_people_who_return():
    with (
        opened(by_hand({1: {"visits": [(1, 1, "486")]}})) as warehouse,
        pytest.raises(InputError, match="Only 0 people"),
    ):
        omop_gram.predict_next(warehouse)


def test_the_next_visit_on_every_engine(dsn, cli):
    with omop_gram.connect(dsn) as warehouse:
        load(warehouse, omop(200, seed=1))
    summary = cli("predict-next", "--dsn", dsn, "--max-epochs", 1, "--json").json
    assert summary["scored"] == (~hospital(200, seed=1).people.died).sum()


def test_compare_gives_both_of_the_papers_tables(cli, duckdb_dsn):
    with omop_gram.connect(duckdb_dsn) as warehouse:
        load(warehouse, omop(700))
    cli("compare", "--dsn", duckdb_dsn, "--max-epochs", 1, "--seeds", 1)
    two = ["--methods", "gram", "--methods", "rnn", "--shares", 0.6, "--shares", 1]
    cli("compare", "--dsn", duckdb_dsn, "--max-epochs", 1, "--seeds", 2, "--task", "hf", *two)
    with omop_gram.connect(duckdb_dsn) as warehouse:
        tables = dict(list(warehouse.results.read(MODEL_COMPARISON).groupby("task")))
    assert set(tables["next"].model) == {*MODELS, "most frequent", "repeat the history"}
    assert set(tables["next"].label_group) == {"0-20", "20-40", "40-60", "60-80", "80-100", "all"}
    assert set(tables["hf"].model) == {"gram", "rnn", *BASELINES}
    value = tables["hf"].set_index(["training_share", "model", "metric"]).value.sort_index()
    assert value[0.6, "gram", "auroc_lead"] == pytest.approx(value[0.6, "gram", "auroc"] - value[0.6, "rnn", "auroc"])
    assert value[0.6, "gram", "auroc"] != value[1, "gram", "auroc"]


def test_intervals_take_in_the_spread_between_seeds():
    assert over_seeds(np.array([[0.6] * 301, [0.8] * 301])) == pytest.approx({"value": 0.7, "low": 0.6, "high": 0.8})
