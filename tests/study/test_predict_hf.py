"""`predict-hf` from warehouse to results tables."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import special

import omop_gram
from omop_gram import demo
from omop_gram.errors import InputError
from omop_gram.ragged import Ragged
from omop_gram.study import scoring
from omop_gram.study.data.histories import CONTEXT
from omop_gram.study.definition import Design
from omop_gram.study.experiment import Experiment
from omop_gram.study.models import explanations
from omop_gram.study.models.baselines import BASELINES
from omop_gram.study.models.saved_model import load_model
from omop_gram.warehouse.results.tables.prediction import HF_EXPLANATION, HF_METRIC, HF_PREDICTION
from tests.study.hospitals import QUICK, by_hand, cohort, hospital, load, omop, opened, source_of
from tests.support import sql


def risks(tables, **options):
    with opened(tables) as warehouse:
        return omop_gram.predict_hf(warehouse, **options).predictions[["person_id", "index_date", "risk"]]


def test_it_finds_the_planted_risk_and_scores_the_living_without_heart_failure(trained):
    figures = trained.tables["hf_metric"].set_index(["model", "subgroup", "metric"]).sort_index()
    assert figures.low["default", "all", "auroc"] > 0.55
    assert abs(figures.value["default", "all", "calibration_intercept"]) < 0.4
    flat, with_ancestors = (figures.value[name, "all", "auroc"] for name in BASELINES if "logistic" in name)
    assert with_ancestors > flat + 0.03  # The planted codes are too rare to learn one by one.
    assert {"female", "male", "age 65 to 79"} < set(trained.tables["hf_metric"].subgroup)

    people, diagnoses = hospital(2500).people, hospital(2500).diagnoses
    is_ill = people.person_id.isin(diagnoses.person_id[diagnoses.category == "108"])
    expected = people[~people.died & ~is_ill & (people.end == people.end.max())]
    stored = trained.tables["hf_prediction"].sort_values("person_id")
    assert stored.person_id.tolist() == expected.person_id.tolist()
    assert stored.index_date.tolist() == expected.end.tolist()
    assert stored.risk.between(0, 1, inclusive="neither").all()
    assert set(stored.horizon_days) == {365}
    assert set(trained.tables["hf_cohort"].subject_id) == set(stored.person_id[stored.risk >= 0.05]) != set()


def test_attention_is_a_distribution_over_each_codes_ancestors(trained):
    attention, embedding = trained.tables["code_attention"], trained.tables["code_embedding"]
    by_code = attention.sort_values("position").groupby(["vocabulary_id", "code"])
    np.testing.assert_allclose(by_code.attention.sum(), 1, atol=1e-5)
    assert set(by_code.ancestor.last()) == {"ROOT"}
    assert len(embedding) == by_code.ngroups
    assert set(embedding.chapter[embedding.code.str.startswith("I1")]) == {"Diseases of the circulatory system"}


def test_explanations_add_up_to_what_the_codes_change(trained):
    model, test = load_model(trained.model).risk, Experiment(source_of(omop(2500)), Design(), 0).test.histories
    sequences, ancestors = test.sequences, model.ancestors(test)
    empty = replace(sequences, visits=Ragged(np.zeros_like(sequences.visits.offsets), np.zeros(0, np.int32)))
    change = (model.logits(sequences, ancestors) - model.logits(empty, ancestors))[:, 0]
    total = explanations.effects(model, sequences, ancestors).groupby("history").effect.sum()
    assert np.abs(total - change).mean() < 0.1 * change.std()


def test_the_effect_of_age_is_what_an_average_age_would_change(trained):
    model, test = load_model(trained.model).risk, Experiment(source_of(omop(2500)), Design(), 0).test.histories
    context, mean = test.sequences.context.copy(), model.reader.context_scale[2, 0]
    context[:, [CONTEXT.index("age"), CONTEXT.index("age squared")]] = mean, mean**2
    own, average = (
        model.risks(replace(test, sequences=replace(test.sequences, context=each)))
        for each in (test.sequences.context, context)
    )
    found = explanations.age_effects(model, test.sequences)
    np.testing.assert_allclose(found, special.logit(own) - special.logit(average), atol=1e-3)


def test_stored_explanations_name_the_persons_own_codes_and_the_planted_ones_raise_risk(trained):
    rows, made = trained.tables["hf_explanation"], hospital(2500)
    categories = made.diagnoses.drop_duplicates(["person_id", "code"])[["person_id", "code", "category"]]
    codes = rows[rows.kind == "code"].merge(categories, how="left")
    assert codes.category.notna().all()
    assert set(codes.person_id) == set(trained.result.predictions.person_id)
    assert (codes.effect[codes.category == "97"] > 0).mean() > 0.9
    assert codes.sort_values("rank").groupby("person_id").effect.agg(lambda e: e.abs().is_monotonic_decreasing).all()
    visits = rows[rows.kind == "visit"]
    assert set(zip(visits.person_id, visits.visit_date, strict=True)) <= set(
        zip(made.visits.person_id, made.visits.end, strict=True)
    )


def test_layout_row_order_and_visit_ids_change_nothing():
    made = hospital(habits=("ehr",))
    shuffled = {name: rows.sample(frac=1, random_state=0) for name, rows in demo.as_omop(made).items()}
    for name in ("visit_occurrence", "condition_occurrence"):
        shuffled[name]["visit_occurrence_id"] *= -7
    pd.testing.assert_frame_equal(risks(demo.as_i2b2(made), **QUICK), risks(shuffled, **QUICK), rtol=1e-4)


@pytest.fixture(scope="module")
def on_duckdb():
    return risks(omop(), **QUICK)


def test_every_engine_gives_the_same_risks(dsn, cli, on_duckdb):
    with omop_gram.connect(dsn) as warehouse:
        load(warehouse, omop())
    summary = cli("predict-hf", "--dsn", dsn, "--members", 1, "--max-epochs", 2, "--folds", 1, "--json").json
    stored = sql(dsn, "SELECT person_id, risk FROM omop_gram.hf_prediction ORDER BY person_id")
    assert [row["model"] for row in summary["test"]] == ["default", *BASELINES]
    np.testing.assert_allclose(stored, on_duckdb[["person_id", "risk"]], rtol=1e-4)


def test_shifted_dates_and_huge_negative_ids_change_no_risk(trained):
    tables, shifted = omop(200, seed=1), {}
    for name, rows in tables.items():
        changes = {column: rows[column] + pd.Timedelta(days=54_787) for column in rows if column.endswith("_date")}
        shifted[name] = rows.assign(person_id=rows.person_id + (1 - 2**63), **changes) if "person_id" in rows else rows
    shifted["person"]["year_of_birth"] += 150
    before, after = (risks(each, model=trained.model) for each in (tables, shifted))
    assert after.person_id.tolist() == [person - 2**63 + 1 for person in before.person_id]
    np.testing.assert_allclose(after.risk, before.risk, rtol=1e-3)


def test_chunks_change_no_risk_and_every_run_is_kept(trained, monkeypatch):
    with opened(omop(200, seed=1)) as warehouse:
        whole = omop_gram.predict_hf(warehouse, model=trained.model).predictions
        explained = warehouse.results.read(HF_EXPLANATION)
        monkeypatch.setattr(scoring, "CHUNK", 900)
        chunked = omop_gram.predict_hf(warehouse, model=trained.model).predictions
        assert warehouse.results.read(HF_PREDICTION).run_id.value_counts().tolist() == [len(whole)] * 2
        tables = [
            each.groupby(["person_id", "kind"]).effect.sum()
            for each in (explained, warehouse.results.read(HF_EXPLANATION))
        ]
    np.testing.assert_allclose(chunked.risk, whole.risk, rtol=1e-4)
    pd.testing.assert_series_equal(*tables, atol=1e-4)


def test_one_visit_and_twenty_thousand(trained):
    many = [(number, number, "401.9", "410.71") for number in range(-19_200, 800)]
    found = risks(by_hand({1: {"visits": [(5, 5, "401.9")]}, 2: {"visits": many}}), model=trained.model)
    assert np.isfinite(special.logit(found.risk)).tolist() == [True, True]


def test_a_snomed_only_warehouse_learns_the_planted_risk_through_concept_ancestor():
    with opened(omop(2500, "snomed")) as warehouse:
        result = omop_gram.predict_hf(warehouse, save_model="model", explain=False, **QUICK)
    nodes = load_model(Path("model")).risk.reader.vocabulary.nodes
    assert {node.split(":")[0] for node in nodes} - {"UNKNOWN", "ROOT"} == {"SNOMED"}
    ours, flat, *_ = result.summary()["test"]
    assert ours["auroc"] > flat["auroc"] + 0.03


def test_snomed_codes_with_a_hundred_ancestors():
    tables = omop(coding="snomed")
    made_up = 10**9 + np.arange(400)
    concepts = np.unique(tables["condition_occurrence"].condition_concept_id)
    above = np.concatenate([np.random.default_rng(concept).choice(made_up, 100, replace=False) for concept in concepts])
    pairs = pd.DataFrame({"ancestor_concept_id": above, "descendant_concept_id": concepts.repeat(100)})
    pairs[["min_levels_of_separation", "max_levels_of_separation"]] = 5
    tables["concept_ancestor"] = pd.concat([tables["concept_ancestor"], pairs])
    with opened(tables) as warehouse:
        omop_gram.predict_hf(warehouse, hierarchy="snomed", members=1, max_epochs=1, folds=1, save_model="model")
    assert np.median(list(map(len, load_model(Path("model")).risk.reader.vocabulary.codes.values()))) > 100


def test_an_i2b2_patient_set_limits_who_is_scored(trained):
    members = pd.DataFrame(
        {"patient_set_coll_id": range(60), "result_instance_id": [8, 9] * 30, "patient_num": range(1, 61)}
    )
    tables = demo.as_i2b2(hospital(200, seed=1)) | {"qt_patient_set_collection": members}
    everyone, chosen = (set(risks(tables, model=trained.model, patient_set=each).person_id) for each in (None, 9))
    assert chosen == everyone & set(range(2, 61, 2)) != set()


def test_too_few_cases_give_a_message_and_no_model(cli, duckdb_dsn, tmp_path):
    with omop_gram.connect(duckdb_dsn) as warehouse:
        load(warehouse, omop(200, seed=1) | {"cohort": cohort(1, [1, 2], pd.Timestamp("2016-01-01"))})
    for options, message in [
        ([], "Too few cases to train on"),
        (["--target-cohort", 3], "no rows of cohort 3"),
        (["--target-cohort", 1, "--cohort-table", "atlas.cohort"], "no table atlas.cohort"),
        (["--target-cohort", 1, "--cohort-table", "person"], "lacks cohort_definition_id"),
        (["--target-cohort", 1, "--outcome-cohort", 1], "the same cohort"),
        (["--target-cohort", 1, "--split", "time"], "too close together"),
        (["--threshold", 20, "--high-risk-cohort", 4], "between 0 and 1"),
    ]:
        assert message in cli("predict-hf", "--dsn", duckdb_dsn, "--save-model", "model", *options, status=2).stderr
    assert not list(tmp_path.glob("model/*"))
    with omop_gram.connect(duckdb_dsn) as warehouse:
        assert not warehouse.results.exists(HF_PREDICTION)


def test_a_case_control_model_stores_calibrated_risks():
    with opened(omop(2500)) as warehouse:
        result = omop_gram.predict_hf(
            warehouse, case_control=True, method="gram+", hierarchy="icd", max_epochs=2, folds=1
        )
        figures = warehouse.results.read(HF_METRIC).set_index(["model", "subgroup", "metric"]).sort_index()
    matched = figures.loc["gram+", "matched sets", "auroc"]
    assert matched.n_cases / matched.n_entries > 0.1
    assert 0.015 < result.predictions.risk.mean() < 0.05


def test_unreadable_codes_give_no_risks(trained):
    with pytest.raises(InputError, match="can read neither the code nor an ancestor"):
        risks(omop(200, "snomed"), model=trained.model)
