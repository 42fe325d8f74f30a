import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from omop_gram.study.data.splits import is_held_out
from tests.schedule import site
from tests.support import sql

pytestmark = [pytest.mark.xdist_group("schedule"), pytest.mark.one_engine]


@pytest.fixture
def dsn(original, tmp_path):
    dsn, folder, _ = original("duckdb")
    return site.copy(dsn, folder, tmp_path)


@pytest.fixture
def run(cli, dsn):
    """Returns the stages that did something, and the drift as (kind, code)."""

    def call(*arguments):
        summary = cli("run", "--json", *arguments).json
        did = [stage["stage"] for stage in summary["stages"] if stage["outcome"] != "unchanged"]
        return did, [(row["kind"], row["code"]) for row in summary["drift"]]

    return call


def scoring_runs(dsn):
    query = "SELECT command, status FROM omop_gram.run WHERE run_id IN (SELECT run_id FROM omop_gram.hf_prediction)"
    return sql(dsn, query)


def test_nothing_is_done_again_while_nothing_changes(run, dsn):
    before = site.contents(dsn)
    assert run("--retrain") == run() == ([], [])
    assert site.contents(dsn) == before
    assert scoring_runs(dsn) == [("predict-hf", "done")]
    Path("review.csv").unlink()
    assert run()[0] == ["map-labs", "report"]


@pytest.mark.parametrize(
    ("change", "stage"),
    [
        ("UPDATE measurement SET value_as_number = value_as_number + 0.1 WHERE measurement_id = 7", "map-labs"),
        ("DELETE FROM condition_occurrence WHERE condition_occurrence_id = 7", "predict-hf"),
        ("UPDATE person SET year_of_birth = 1930 WHERE person_id = 7", "predict-hf"),
    ],
)
def test_one_corrected_or_deleted_row_reruns_only_what_reads_it(run, dsn, change, stage):
    sql(dsn, change)
    assert run() == (["extract", stage, "report"], [])
    assert sql(dsn, "SELECT COUNT(*) FROM omop_gram.hf_training") == [(1,)]


def test_what_a_command_by_hand_replaced_is_made_again(cli, run, dsn):
    before = site.contents(dsn)
    Path("other.csv").write_text("code,name\nX,Potassium")
    cli("map-labs", "--codes", "other.csv", "--review", "other.usagi.csv")
    cli("predict-hf", "--model", "model", "--no-explain")
    assert run() == (["map-labs", "predict-hf", "report"], [])
    changed = [table for table, rows in site.contents(dsn).items() if rows != before[table]]
    assert changed == ["hf_prediction", "hf_work_list"]  # The latter now has earlier risks to compare with.


@pytest.mark.parametrize("emptied", ["measurement", "concept WHERE vocabulary_id = 'LOINC'"])
def test_without_labs_or_loinc_the_other_stages_still_run(cli, dsn, emptied, monkeypatch):
    sql(dsn, "DROP SCHEMA omop_gram CASCADE")  # With a ledger, a missing LOINC is a reload under way.
    sql(dsn, f"DELETE FROM {emptied}")
    monkeypatch.setenv("OMOP_GRAM_OUT", "named.html")
    outcomes = {stage["stage"]: stage["outcome"] for stage in cli("run", "--json").json["stages"]}
    assert outcomes["map-labs"].startswith("skipped")
    assert Path("named.html").exists()


def test_a_new_vocabulary_gets_the_mappings_back_and_new_proposals(run, dsn):
    ours = "SELECT concept_id, concept_code FROM concept WHERE concept_id > 2000000000"
    before = sql(dsn, ours)
    site.reload_vocabulary(dsn)
    sql(dsn, "UPDATE concept SET invalid_reason = 'D', standard_concept = NULL WHERE concept_code = '2075-0'")
    assert {"replay", "map-labs"} <= set(run()[0])
    assert sql(dsn, ours) == before != []
    assert sql(dsn, "SELECT * FROM omop_gram.lab_candidate WHERE loinc = '2075-0'") == []


def test_drift_is_reported_once(run, dsn):
    site.add_results(dsn, "HGB", factor=10)
    site.add_results(dsn, "CA", unit="'mmol/L'", factor=0.25)
    site.add_results(dsn, "MG", code="MG2")
    site.add_results(dsn, "WBC")
    sql(dsn, "UPDATE person SET year_of_birth = year_of_birth - 30")
    sql(
        dsn,
        "UPDATE condition_occurrence SET condition_source_value = '000.1', condition_source_concept_id = 0 "
        "WHERE condition_occurrence_id % 25 = 0",
    )
    assert run()[1] == [
        ("falling CCS coverage", ""),
        ("new code", "MG2"),
        ("new unit", "CA"),
        ("shifted risks", ""),
        ("shifted values", "HGB"),
    ]
    assert "falling CCS coverage" in Path("omop-gram-report.html").read_text("utf-8")
    assert run()[1] == []


def test_a_retrained_model_that_tests_worse_does_not_replace_the_current_one(cli, dsn):
    current = Path("model/model.json").read_text()
    ids = np.arange(1, 901)
    taught = ", ".join(map(str, ids[~is_held_out(ids, 0)]))
    sql(  # Heart failure is now far commoner among the people who are trained on than among those who are tested.
        dsn,
        "UPDATE condition_occurrence SET condition_source_value = '428.0', condition_source_concept_id = 0, "
        f"condition_concept_id = 0 WHERE person_id IN ({taught}) AND condition_occurrence_id % 25 = 0",
    )
    (stage,) = cli("run", "--retrain", "--stages", "predict-hf", "--json").json["stages"]
    assert "stays" in stage["outcome"]
    assert Path("model/model.json").read_text() == current
    assert len(sql(dsn, "SELECT DISTINCT model_id FROM omop_gram.hf_prediction")) == 1


def test_without_a_model_nothing_is_trained_unasked(cli, dsn):
    shutil.rmtree("model")
    assert "--retrain" in cli("run").stderr
    assert "no model in model" in cli("run", "--stages", "predict-hf", status=2).stderr
    assert not Path("model").exists()


def test_pruning_keeps_the_latest_predictions_and_every_decision(cli, dsn):
    for _ in range(2):
        cli("predict-hf", "--model", "model")
    before = site.contents(dsn)
    latest = cli("run", "--keep-runs", 1, "--json").json["run_id"] + 1
    assert sql(dsn, "SELECT DISTINCT run_id FROM omop_gram.hf_prediction") == [(latest,)]
    assert [table for table, rows in site.contents(dsn).items() if rows != before[table]] == ["hf_prediction"]
    assert sql(dsn, "SELECT COUNT(*) FROM omop_gram.run WHERE command = 'predict-hf'") == [(2,)]  # And the training.


def test_a_run_is_recorded_with_its_settings_and_timings(dsn):
    ((timings,),) = sql(dsn, "SELECT timings FROM omop_gram.run WHERE command = 'run'")
    assert {"replay", "extract", "map-labs", "predict-hf", "report"} <= set(json.loads(timings))
