"""Saving, moving, replacing and recalibrating models."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import omop_gram
from omop_gram.errors import InputError
from omop_gram.gram.training import Trainer
from omop_gram.study.models import saved_model
from omop_gram.study.models.saved_model import load_model
from omop_gram.warehouse.results.tables.prediction import HF_METRIC, HF_MODEL, HF_VALIDATION_METRIC
from tests.study.hospitals import QUICK, by_hand, cohort, hospital, omop, opened


def altered(folder, change, to):
    model = load_model(folder)
    replace(model, risk=replace(model.risk, blend=change(model.risk.blend))).save(Path(to), "")
    return load_model(Path(to))


def test_a_saved_model_gives_the_same_risks_where_codes_are_numbered_otherwise(trained):
    tables = omop(2500)
    for name in ("person", "condition_occurrence"):
        tables[name] = tables[name][tables[name].person_id <= 100]
    with opened(tables) as warehouse:
        found = omop_gram.predict_hf(warehouse, model=trained.model)
    expected = trained.result.predictions.query("person_id <= 100")
    assert found.model_id == trained.result.model_id
    np.testing.assert_allclose(found.predictions.risk, expected.risk, rtol=1e-4)


def test_unseen_codes_are_read_through_their_ancestors_without_follow_up(trained):
    known = load_model(trained.model).risk.reader.vocabulary.codes
    assert not {"ICD10CM:I21.02", "ICD10CM:O26.811"} & set(known)
    people = {
        person: {"visits": [(400, 400, code)], "periods": [(0, 400)]} for person, code in enumerate(["I21.02", "J00"])
    }
    with opened(by_hand(people)) as warehouse:
        found = omop_gram.predict_hf(warehouse, model=trained.model)
    infarction, cold = found.predictions.risk
    assert found.unseen_share >= 0.5
    assert infarction > 1.3 * cold


def test_the_files_hold_weights_codes_and_counts_only(trained):
    assert sorted(path.suffix for path in trained.model.iterdir()) == [".json", ".md", ".safetensors"]
    text = (trained.model / "model.json").read_text()
    described = json.loads(text)
    assert set(described) == {"id", "format", "format_version", "origin", "settings", "features", "vocabulary"}
    assert min(described["vocabulary"]["n_people"][1:]) == 5
    assert "duckdb" not in text


@pytest.mark.parametrize(
    ("pattern", "change", "message"),
    [
        ("*.json", lambda content: content[:-20], "not valid JSON"),
        ("*.json", lambda content: b"[]", "not an omop-gram model"),
        ("*.json", lambda content: content.replace(b'"format_version": 2', b'"format_version": 3'), "newer omop-gram"),
        ("*.json", lambda content: content.replace(b'"horizon_days": 365', b'"horizon_days": 30'), "was edited"),
        ("*.safetensors", lambda content: content[:-4] + b"1234", "damaged"),
        ("*.safetensors", None, "Copy the whole folder"),
        ("*.json", None, "Give the folder"),
    ],
)
def test_a_broken_model_is_refused(trained, pattern, change, message):
    (path,) = shutil.copytree(trained.model, Path("model")).glob(pattern)
    path.write_bytes(change(path.read_bytes())) if change else path.unlink()
    with pytest.raises(InputError, match=message):
        load_model(Path("model"))


def test_a_model_whose_features_are_in_another_order_is_refused(trained, monkeypatch):
    monkeypatch.setitem(saved_model._FEATURES, "context", saved_model._FEATURES["context"][::-1])
    with pytest.raises(InputError, match="other features"):
        load_model(trained.model)


def test_anothers_file_is_not_overwritten_and_a_models_design_cannot_be_changed(trained):
    Path("model.json").write_text("{}")
    with omop_gram.connect("duckdb:///:memory:") as warehouse:
        with pytest.raises(InputError, match="not an omop-gram model"):
            omop_gram.predict_hf(warehouse, save_model=".")
        with pytest.raises(InputError, match="keeps the design"):
            omop_gram.predict_hf(warehouse, model=trained.model, horizon_days=30)


def test_a_worse_model_does_not_replace_the_current_one(trained):
    shutil.copytree(trained.model, "model")
    options = {"save_model": "model", "keep_better": True, "explain": False}
    with opened(omop(2500)) as warehouse:
        kept = omop_gram.predict_hf(warehouse, method="rnn", max_epochs=1, folds=1, **options)
        assert not kept.replaced
        assert kept.model_id == load_model(Path("model")).id == trained.result.model_id
        assert not warehouse.results.exists(HF_MODEL)

        altered(trained.model, lambda blend: blend * [-1, -1, 1, 1, 1, 1, 0], "model")
        better = omop_gram.predict_hf(warehouse, **QUICK, **options)
        assert better.replaced
        assert better.model_id == load_model(Path("model")).id
        assert len(list(Path("model").iterdir())) == 3
        with pytest.raises(InputError, match="another seed"):
            omop_gram.predict_hf(warehouse, seed=1, **options)


def test_a_killed_run_resumes(monkeypatch):
    run, epochs = Trainer.epoch, []

    def epoch(trainer, number):
        epochs.append(number)
        if len(epochs) == 8:
            raise KeyboardInterrupt
        return run(trainer, number)

    monkeypatch.setattr(Trainer, "epoch", epoch)
    with opened(omop()) as warehouse:
        undisturbed = omop_gram.predict_hf(warehouse, members=2, max_epochs=2, folds=1)
        with pytest.raises(KeyboardInterrupt):
            omop_gram.predict_hf(warehouse, members=2, max_epochs=2, folds=1, checkpoints="saved")
        resumed = omop_gram.predict_hf(warehouse, members=2, max_epochs=2, folds=1, checkpoints="saved")
    assert epochs[4:] == [0, 1, 0, 1, 1]
    np.testing.assert_allclose(resumed.predictions.risk, undisturbed.predictions.risk, rtol=1e-4)
    assert not list(Path("saved").iterdir())


def test_validation_shows_a_wrong_level_and_recalibration_mends_it(trained):
    altered(trained.model, lambda blend: blend + 2 * np.eye(7)[-1], "too_high")
    with opened(omop(2500, seed=2)) as warehouse:
        found = omop_gram.validate(warehouse, model="too_high")
        before = found.metrics.query("subgroup == 'all'").set_index("metric").value
        omop_gram.validate(warehouse, model="too_high", recalibrate="mended")
        mean_risk = omop_gram.predict_hf(warehouse, model="mended", explain=False).predictions.risk.mean()
        assert omop_gram.validate(warehouse, model="mended").tested_on != found.tested_on == "everyone"
        stored = warehouse.results.read(HF_VALIDATION_METRIC).drop_duplicates("run_id").sort_values("run_id")
    mended = load_model(Path("mended"))
    assert stored.model_id.tolist() == [found.model_id, mended.id, mended.id]
    assert mended.origin.parent == found.model_id
    assert f"**recalibration**: Of model {found.model_id}" in Path("mended/model-card.md").read_text()
    assert "not calibrated: they are too high overall" in found.summary()["calibration"]
    assert before.calibration_intercept == pytest.approx(-2, abs=0.35)
    assert 0.02 < mean_risk < 0.045


def test_validation_at_home_is_on_the_held_out_people(trained, cli):
    shutil.copy(trained.dsn.removeprefix("duckdb:///"), "warehouse.duckdb")
    (found,) = cli("validate", "--model", trained.model, "--json").json["test"]
    assert found["auroc"] == pytest.approx(trained.result.summary()["test"][0]["auroc"], abs=1e-4)
    assert "Retrain it" in cli("validate", "--model", trained.model, "--recalibrate", "new", status=2).stderr
    with omop_gram.connect() as warehouse:
        assert warehouse.results.read(HF_METRIC).equals(trained.tables["hf_metric"])


def test_a_model_of_adults_scores_no_child(trained):
    people = {year: {"visits": [(700, 700, "401.9")], "born": year} for year in (1905, 1950, 2005)}
    with opened(by_hand(people)) as warehouse:
        assert omop_gram.predict_hf(warehouse, model=trained.model).predictions.person_id.tolist() == [1950]
        with pytest.raises(InputError, match="Aged 70 or over: 1; Of an age trained on"):
            omop_gram.predict_hf(warehouse, model=trained.model, min_age=70)


def test_a_default_model_of_format_1_asks_to_be_retrained():
    stored = Path(__file__).parents[1] / "formats" / "release_0_1_0"
    with omop_gram.connect("duckdb:///:memory:") as warehouse:
        omop_gram.load(warehouse, stored / "patients")
        with pytest.raises(InputError, match="Retrain it"):
            omop_gram.predict_hf(warehouse, model=stored / "model")


@pytest.mark.parametrize(("category", "code"), [("108", "I50.9"), ("97", "I42.0"), (None, None)])
def test_a_warehouse_without_the_outcome_cohort_gets_no_risks_for_those_who_have_the_outcome(category, code):
    """The diagnoses show who does, unless the cohort has nothing to do with them."""
    made = hospital(3500)
    chosen = (
        made.diagnoses[made.diagnoses.category == category] if category else made.visits[made.visits.visit_id % 50 == 0]
    )
    first = chosen.groupby("person_id").start.min()
    with opened(omop(3500) | {"cohort": cohort(2, first.index, pd.to_datetime(first.to_numpy()))}) as warehouse:
        options = QUICK | {"max_epochs": 1, "explain": False}
        omop_gram.predict(warehouse, "other", outcome_cohort=2, save_model="model", **options)
        at_home = omop_gram.predict(warehouse, "other", model="model", explain=False).predictions
    assert len(at_home) > 1000
    assert not at_home.person_id.isin(first.index).any()
    people = {1: {"visits": [(700, 700, "401.9")]}, 2: {"visits": [(700, 700, "401.9", code or "486")]}}
    with opened(by_hand(people)) as warehouse:
        if category:
            assert omop_gram.predict(warehouse, "other", model="model").predictions.person_id.tolist() == [1]
        else:
            with pytest.raises(InputError, match="--outcome-cohort"):
                omop_gram.predict(warehouse, "other", model="model")
