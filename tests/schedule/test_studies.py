"""Named studies in the scheduled job, its report and `prune`."""

import re
import shutil
from contextlib import chdir
from pathlib import Path

import pytest

import omop_gram
from tests.browser import chromium, page  # noqa: F401
from tests.schedule import site
from tests.study.hospitals import QUICK, load, omop
from tests.support import sql, write_rows

pytestmark = [pytest.mark.xdist_group("scheduled studies"), pytest.mark.one_engine]

SHARED = "[predict]\nmembers = 1\nmax-epochs = 2\nfolds = 1\n"
AGAIN = "[study.again]\ntarget-cohort = 1\noutcome-cohort = 2\nhorizon-days = [180, 90]\nlookback-days = 0\n"
OPTIONS = {"target_cohort": 1, "outcome_cohort": 2, "horizon_days": (180, 90), "lookback_days": 0}
BOTH = ["predict-hf", "predict again"]
FIRST_RELEASES_MODEL = Path(__file__).parents[1] / "formats" / "release_0_1_0" / "model"


def set_up(dsn):
    with omop_gram.connect(dsn) as warehouse:
        load(warehouse, omop())
        ran = omop_gram.run(warehouse, retrain=True, studies={"hf": QUICK, "again": QUICK | OPTIONS})
    assert ran.stages.set_index("stage").outcome[BOTH].tolist() == ["retrained", "retrained"]
    configure(SHARED, AGAIN)


def configure(*sections):
    Path("omop-gram.toml").write_text("".join(sections))


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    with chdir(folder := tmp_path_factory.mktemp("studies")):
        set_up("duckdb:///warehouse.duckdb")
    return folder


@pytest.fixture
def dsn(trained, tmp_path):
    return site.copy("duckdb:", trained, tmp_path)


@pytest.fixture
def predict(cli):
    """Runs the job's studies, and returns the stages that did something."""

    def call(*arguments):
        stages = cli("run", "--stages", "predict", "--json", *arguments).json["stages"]
        return [stage["stage"] for stage in stages if stage["outcome"] != "unchanged"]

    return call


def scoring_runs(dsn, study):
    return sorted(run for (run,) in sql(dsn, f"SELECT DISTINCT run_id FROM omop_gram.{study}_prediction"))


def test_a_study_is_scored_again_only_when_its_own_input_changes(cli, predict, dsn):
    assert Path("model-again/model-card.md").exists()
    assert predict("--retrain") == predict() == []
    sql(dsn, "DELETE FROM cohort WHERE cohort_definition_id = 1 AND subject_id % 100 = 0")
    assert predict() == ["predict again"]
    for option in ("min-age = 50\n", "min-age = 50\nas-of = 2015-06-30\n"):
        configure(SHARED, AGAIN, "[study.hf]\n", option)
        assert predict() == ["predict-hf"]
    assert sql(dsn, "SELECT DISTINCT CAST(index_date AS TEXT) FROM omop_gram.hf_work_list") == [("2015-06-30",)]
    cli("predict", "again", "--model", "model-again", "--no-explain")
    assert predict() == ["predict again"]


def test_the_outcome_that_a_study_remembers_is_watched_too(cli, predict, dsn):
    configure(SHARED, AGAIN.replace("outcome-cohort = 2\n", ""))
    predict()
    sql(dsn, "DELETE FROM cohort WHERE cohort_definition_id = 2 AND subject_id % 100 = 0")
    assert predict() == ["predict again"]
    sql(dsn, "DELETE FROM cohort WHERE cohort_definition_id = 2 AND subject_id % 2 = 0")
    assert "cohort 2 in cohort went from" in cli("run", status=3).stderr


def test_new_content_in_the_users_score_trains_again(predict, dsn):
    shutil.rmtree("model")
    configure(SHARED, AGAIN, 'baseline-score = "score.csv"\n')
    for modulus in (7, 9):
        write_rows(Path("score.csv"), [{"person_id": n, "score": n % modulus} for n in range(1, 1201)])
        assert predict("--retrain") == ["predict again"]  # And hf, which nobody asked for, is not trained.
    assert predict("--retrain") == []


def test_a_failing_study_stops_neither_the_others_nor_the_report(cli, predict, dsn):
    shutil.rmtree("model")
    shutil.copytree(FIRST_RELEASES_MODEL, "model")
    configure(SHARED, '[study.lost]\nmodel = "nowhere"\n', AGAIN, "explain = false\n")
    Path("omop-gram-report.html").unlink()
    error = cli("run", "--json", status=2).json["error"]
    assert re.search(r"study hf\. .*Retrain it.*\n.*study lost\. There is no model in nowhere", error)
    assert (len(scoring_runs(dsn, "hf")), len(scoring_runs(dsn, "again"))) == (1, 2)
    assert Path("omop-gram-report.html").exists()
    assert cli("run", "--retrain", "--stages", "predict-hf", "--json").json["stages"][0]["outcome"] == "retrained"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ('[predict]\nmodel = "one"\n' + AGAIN, "both have their model in one"),
        (AGAIN + "threshold = 20\n", "In the study again: --threshold"),
        (AGAIN + '[report]\nout = "model-again/model-card.md"', "would be overwritten"),
    ],
)
def test_settings_that_cannot_work_are_refused_before_anything_runs(cli, dsn, settings, message):
    configure(settings)
    before = sql(dsn, "SELECT COUNT(*) FROM omop_gram.run")
    assert message in cli("run", "--retrain", status=2).stderr
    assert sql(dsn, "SELECT COUNT(*) FROM omop_gram.run") == before


def test_drift_is_of_one_study_at_its_main_horizon(cli, dsn):
    mean = "SELECT AVG(risk) FROM omop_gram.again_prediction WHERE horizon_days = 180"
    ((stored,),) = sql(dsn, "SELECT mean FROM omop_gram.drift_baseline WHERE study = 'again'")
    assert stored == pytest.approx(sql(dsn, mean)[0][0])
    configure(SHARED, AGAIN, "[study.hf]\nmin-age = 80\n")
    found = cli("run", "--stages", "predict", "--json").json["drift"]
    assert [(row["kind"], row["study"]) for row in found] == [("shifted risks", "hf")]


def test_pruning_counts_each_studys_runs_apart_and_keeps_training_and_validation(cli, dsn):
    (hf,), (training,) = scoring_runs(dsn, "hf"), scoring_runs(dsn, "again")
    for _ in range(2):
        cli("validate", "--model", "model-again", "--target-cohort", 1)
        latest = cli("predict", "again", "--model", "model-again", "--no-explain", "--json").json["run_id"]
    cli("prune", "--keep-runs", 1)
    assert (scoring_runs(dsn, "hf"), scoring_runs(dsn, "again")) == ([hf], [latest])
    assert sorted(sql(dsn, "SELECT run_id FROM omop_gram.run WHERE command = 'predict again'")) == [
        (training,),
        (latest,),
    ]
    assert sql(dsn, "SELECT COUNT(*) FROM omop_gram.run WHERE command = 'validate'") == [(2,)]


def test_the_report_keeps_the_studies_apart(cli, dsn, page):  # noqa: F811
    cli("validate", "--model", "model-again", "--target-cohort", 1)
    cli("predict-hf", "--seed", 1)
    cli("predict-hf", "--model", "model")
    page.goto(Path(cli("report", "--json").json["report"]).as_uri())
    hf, again = page.inner_text("#study-hf"), page.inner_text("#study-again")
    assert "chance that heart failure is first recorded in days 1 to 365" in hf
    assert "chance that an entry into cohort 2 is recorded in days 1 to 180" in again
    assert "heart failure" not in page.inner_text("#study-again h2")
    assert ("The last risks are of model" in hf, "The last risks are of model" in again) == (True, False)
    assert "calibrated" in page.inner_text("#backtest-again .verdict")
    auroc = "SELECT horizon_days, value FROM omop_gram.again_metric WHERE metric = 'auroc' AND subgroup = 'all'"
    auroc = dict(sql(dsn, f"{auroc} AND model = 'default'"))
    main, *_, others = page.locator("#performance-again table").all_inner_texts()
    assert (f"{auroc[180]:.3f}" in main, f"{auroc[90]:.3f}" in others) == (True, True)
    assert page.locator("#validations-again tr").count() == 2
    assert page.locator("#validations").count() == 0
    counts = page.locator("[id^=participants] td.number, [id^=attrition] td.number").all_inner_texts()
    counts = [text.strip() for text in counts if " to " not in text]
    assert len(counts) > 100
    assert all(re.fullmatch(r"[\d,]+0( \(\d+%\))?|under 11|none|", count) for count in counts)
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_a_model_from_elsewhere_has_its_meaning_and_no_borrowed_figures(cli, dsn):
    sql(dsn, "DROP SCHEMA omop_gram CASCADE")
    cli("run")
    text = Path("omop-gram-report.html").read_text("utf-8")
    assert text.count("No model of this study was trained here") == 2
    assert "recorded in days 1 to 180" in text
    assert "Risks of the people last scored, at 180 days" in text
    assert "AUROC" not in text


def test_two_studies_on_postgresql(cli, predict, postgres_dsn, monkeypatch):
    set_up(postgres_dsn)
    monkeypatch.setenv("OMOP_GRAM_DSN", postgres_dsn)
    assert predict("--retrain") == []
    sql(postgres_dsn, "UPDATE person SET year_of_birth = 1930 WHERE person_id = 7")
    assert predict("--keep-runs", 1) == BOTH
    assert [len(scoring_runs(postgres_dsn, name)) for name in ("hf", "again")] == [1, 1]
