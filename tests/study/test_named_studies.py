"""Studies side by side, outcomes that recur, the work list, and what a paper needs."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import omop_gram
from omop_gram import Cohorts, Design, Reporting, Study, Training
from omop_gram.errors import InputError
from omop_gram.study.data.records import Meanings
from omop_gram.study.work_list import reasons
from omop_gram.warehouse.results.tables import prediction as tables
from omop_gram.warehouse.results.tables.prediction import of_study
from tests.study.hospitals import QUICK, by_hand, cohort, day, hospital, omop, opened
from tests.support import sql


def test_a_second_study_leaves_the_first_alone_and_neither_takes_the_others_outcome(trained, cli):
    shutil.copy(trained.dsn.removeprefix("duckdb:///"), "warehouse.duckdb")
    Path("omop-gram.toml").write_text(
        "[predict]\nmembers = 1\nmax-epochs = 1\nfolds = 1\n"
        "[study.re-admission]\ntarget-cohort = 1\noutcome-cohort = 2\nhorizon-days = [180, 90]\nlookback-days = 0\n"
        'save-model = "again"\n'
    )
    summary = cli("predict", "re-admission", "--json").json
    with omop_gram.connect() as warehouse:
        for table in (
            tables.HF_PREDICTION,
            tables.HF_METRIC,
            tables.HF_MODEL,
            tables.HF_WORK_LIST,
            tables.CODE_EMBEDDING,
        ):
            assert warehouse.results.read(table).equals(trained.tables[table.name])
            assert set(warehouse.results.read(of_study(table, "re_admission")).run_id) == {summary["run_id"]}
    stored = sql(
        "duckdb:///warehouse.duckdb", "SELECT horizon_days, AVG(risk) FROM omop_gram.re_admission_prediction GROUP BY 1"
    )
    assert dict(stored) == pytest.approx({180: 0.11, 90: 0.055}, rel=0.25)  # A stay a year for every four or five.
    assert cli("predict", "re-admission", "--model", "again", "--json").json["model_id"] == summary["model_id"]
    Path("omop-gram.toml").unlink()
    for arguments, message in [
        (["predict-hf", "--outcome-cohort", 2], "holds risks of heart failure"),
        (["predict-hf", "--model", "again"], "holds risks of heart failure"),
        (["predict", "re-admission", "--outcome-cohort", 1], "holds risks of cohort 2"),
        (["predict", "re-admission", "--model", "again", "--outcome-cohort", 1], "holds risks of cohort 2"),
        (["predict-hf", "--save-model", "again"], "holds the model of the study re_admission"),
        (["predict", "stroke", "--model", trained.model], "predicts heart failure"),
        (["predict", "stroke"], "needs an outcome"),
        (["predict", "next"], "share its tables"),
        (["predict", "a; DROP"], "A study's name"),
    ]:
        assert message in cli(*arguments, status=2).stderr


def test_a_typo_in_a_studys_section_is_refused(cli):
    Path("omop-gram.toml").write_text("[study.stroke]\noutcome-cohrot = 2\n")
    assert "[study.stroke]" in cli("predict-hf", status=2).stderr


def test_help_keeps_the_papers_options_apart(cli):
    clinical, paper = cli("predict", "--help").stdout.split("The GRAM paper's methods")
    assert all(flag in paper and flag not in clinical for flag in ("--method", "--preset", "--case-control"))
    assert "--as-of" in clinical


@pytest.fixture(scope="module")
def for_a_paper(tmp_path_factory):
    """A study with few cases, three horizons, race, and the user's own score for the women."""
    made, found, path = hospital(1200), omop(1200), tmp_path_factory.mktemp("paper") / "score.csv"
    found["person"] = found["person"].assign(race_concept_id=[8527, 8516] * 600, ethnicity_source_value="Latina")
    women = made.people[made.people.sex == "F"]
    women.assign(score=2020 - women.birth_year)[["person_id", "score"]].to_csv(path, index=False)
    study = Study(
        "hf_paper",
        Cohorts(),
        Design(other_horizons=(730, 180)),
        Training(members=3, max_epochs=1),
        Reporting(threshold=0.04, baseline_score=path),
    )
    with opened(found) as warehouse:
        result = omop_gram.predict(warehouse, study)
        names = {"tested": tables.HF_TEST_PREDICTION, "participants": tables.HF_PARTICIPANT}
        return result, {name: warehouse.results.read(of_study(table, "hf_paper")) for name, table in names.items()}


def test_few_cases_are_cross_validated_and_the_stored_predictions_give_the_stored_metrics(for_a_paper):
    result, stored = for_a_paper
    test = stored["tested"].query("model == 'default' and horizon_days == 365")
    assert len(test) == result.attrition.query("population == 'study'").n_entries.iloc[-1]
    assert (test.split.nunique(), test.groupby("person_id").split.nunique().max()) == (5, 1)
    figures = (
        result.metrics.query("model == 'default' and subgroup == 'all' and horizon_days == 365")
        .set_index("metric")
        .value
    )
    known = test.dropna(subset="label").astype({"label": int})
    cases, flagged = known[known.label == 1], known[known.risk >= 0.04]
    assert figures.auroc == pytest.approx(roc_auc_score(known.label, known.risk, sample_weight=known.weight))
    assert figures.sensitivity == pytest.approx(np.average(cases.risk >= 0.04, weights=cases.weight))
    assert figures.ppv == pytest.approx(np.average(flagged.label, weights=flagged.weight))
    assert figures.n_flagged == (test.risk >= 0.04).sum()
    counts = stored["participants"].query("sample == 'all'").set_index("characteristic").n
    assert counts[["entries", "outcome by the horizon", "censored before the horizon"]].tolist() == [
        len(test),
        len(cases),
        len(test) - len(known),
    ]
    assert counts["race: White"] == (test.person_id % 2 == 1).sum()


def test_one_model_gives_rising_and_calibrated_risks_for_several_horizons(for_a_paper):
    result, _ = for_a_paper
    risks = result.predictions.pivot(index="person_id", columns="horizon_days", values="risk")
    assert ((risks[180] <= risks[365]) & (risks[365] <= risks[730])).all()
    ratios = result.metrics.query("model == 'default' and subgroup == 'all' and metric == 'observed_over_expected'")
    assert dict(zip(ratios.horizon_days, ratios.value, strict=True)) == pytest.approx(
        {365: 1, 730: 1, 180: 1}, abs=0.15
    )


def test_race_and_the_users_own_score_are_tested_too(for_a_paper):
    result, _ = for_a_paper
    figures = (
        result.metrics.query("metric == 'auroc' and horizon_days == 365").set_index(["subgroup", "model"]).sort_index()
    )
    assert {"race: White", "race: Black or African American", "ethnicity: Latina"} < set(result.metrics.subgroup)
    assert figures.value["with your score", "default"] == figures.value["female", "default"]
    assert figures.value["with your score", "your score"] > 0.55  # Risk is planted in age.
    assert "your score" in result.summary()["verdict"].lower()


def test_the_work_list_and_the_flagged_are_current_people_only(trained):
    visits = [(10, 10, "401.9")]
    people = {person: {"visits": visits} for person in range(1, 7)}
    people |= {2: {"visits": visits, "death": 750}, 3: {"visits": [*visits, (760, 760, "428.0")]}}
    people |= {
        5: {"visits": visits, "periods": [(0, 720)]},
        6: {"visits": [*visits, (650, 650, "425.4"), (690, 690, "I42.0")]},
    }
    entries = cohort(1, [1, 1, 2, 3, 4, 5, 6, 6], map(day, [600, 700, 700, 700, 400, 700, 600, 700]))
    options = {"model": trained.model, "target_cohort": 1, "threshold": 1e-6, "high_risk_cohort": 9}
    with opened(by_hand(people) | {"cohort": entries}) as warehouse:
        before = omop_gram.predict_hf(warehouse, as_of=day(620), **options).work_list.set_index("person_id").risk
        result = omop_gram.predict_hf(warehouse, **options)
        listed = warehouse.results.read(tables.HF_WORK_LIST).sort_values("rank")
        flagged = warehouse.results.read(tables.HF_COHORT)
    assert (len(result.predictions), set(before.index)) == (8, {1, 4, 6})
    assert (listed.person_id.tolist(), listed["rank"].tolist(), set(flagged.subject_id)) == ([6, 1], [1, 2], {1, 6})
    assert listed.change.tolist() == pytest.approx((listed.risk.to_numpy() - before[[6, 1]]).tolist())
    assert listed.change.iloc[0] > 0
    assert listed.reasons.iloc[0].lower().count("cardiomyopath") == 1


def test_reasons_name_a_disease_once_and_age_among_them():
    names = {"a9": "Old name", "a10": "New name", "b": "Cough; dry", "c": "Check-up"}
    meanings = Meanings(list(names), {}, diseases={"a9": "a", "a10": "a"}, names=names)
    effects = pd.DataFrame({"history": [0, 0, 0, 0, 1], "code": [0, 1, 2, 3, 3], "effect": [0.3, 0.4, 0.5, -1, 0.01]})
    found = reasons(effects, np.array([0.6, -0.2]), np.array([81.7, 40]), meanings)
    assert found.tolist() == ["New name; Age 81; Cough, dry", ""]


def test_discharges_and_admissions_leave_nobody_without_a_look_back():
    with (
        opened(omop()) as warehouse,
        pytest.raises(InputError, match="--lookback-days"),
    ):
        omop_gram.predict(warehouse, "readmission", target_cohort=1, outcome_cohort=2, **QUICK)
