"""The demo through the command, and its report in Chromium."""

import json
import re
import shlex
import shutil
from contextlib import chdir
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner

from omop_gram import demo
from omop_gram.cli import main
from tests.browser import chromium, page  # noqa: F401
from tests.support import load_rows, sql

pytestmark = pytest.mark.xdist_group("demo")
DOCS = Path(__file__).parents[1] / "docs"
DSN = "duckdb:///warehouse.duckdb"


@pytest.fixture(scope="module")
def summary(tmp_path_factory):
    with chdir(tmp_path_factory.mktemp("demo")):
        Path("omop-gram.toml").write_text('dsn = "duckdb:///production.duckdb"')
        result = CliRunner().invoke(main, ["demo", "--json"], env={"OMOP_GRAM_DSN": "duckdb:///production.duckdb"})
        assert result.exit_code == 0, result.output
        assert not Path("production.duckdb").exists()
    return json.loads(result.stdout)


@pytest.fixture
def in_its_folder(summary, tmp_path):
    shutil.copytree(summary["folder"], tmp_path, dirs_exist_ok=True)


def test_the_planted_risk_is_found_and_the_messy_codes_are_mapped(summary, in_its_folder):
    assert summary["test"][0]["low"] > 0.6
    first = "SELECT code, unit, loinc, status FROM omop_gram.lab_candidate WHERE rank = 1"
    first = pd.DataFrame(sql(DSN, first), columns=["code", "unit", "proposed", "status"])
    first = first.merge(demo.generate(10).lab_tests.fillna({"unit": ""}))
    is_right = first.proposed == first.loinc
    assert is_right.mean() > 0.85
    assert is_right[first.status == "confident"].all()


def test_the_report_shows_every_part_offline(summary, page):  # noqa: F811
    page.goto(Path(summary["report"]).as_uri())
    assert "Synthetic data" in page.inner_text("header")
    for title in ("ROC curve", "Precision and recall", "Calibration", "Decision curve", "Learning curves"):
        assert page.get_by_role("img", name=title, exact=True).locator("svg").bounding_box()["width"] > 250
    assert f"{summary['test'][0]['auroc']:.3f}" in page.inner_text("#performance")
    assert page.locator("#map circle").count() > 300
    assert "Diseases of the circulatory system" in page.inner_text("#map")
    shares = [float(text) for text in page.locator(".tree").first.locator(".share").all_inner_texts()]
    assert sum(shares) == pytest.approx(1, abs=0.03)
    assert "TRIPOD+AI" in page.inner_text("#card")
    counts = page.locator("#attrition td.number").all_inner_texts()
    assert len(counts) > 10
    assert all(re.fullmatch(r"[\d,]+0|under 11|", count.strip()) for count in counts)
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_markup_stays_text_and_a_code_of_two_patients_is_not_named(cli, in_its_folder, page):  # noqa: F811
    hostile = "<img src=x onerror=alert(1)> $\\alpha$ {{7*7}}"
    sql(DSN, f"UPDATE measurement SET measurement_source_value = '{hostile}' WHERE measurement_id % 9 = 0")
    sql(
        DSN,
        "UPDATE measurement SET measurement_source_value = 'OF TWO', person_id = 1 + measurement_id % 2, "
        "measurement_concept_id = 0, unit_source_value = '' WHERE measurement_id % 9 = 1",
    )
    sql(DSN, "UPDATE measurement SET unit_source_value = '', measurement_concept_id = 0 WHERE measurement_id % 9 = 0")
    page.goto(Path(cli("report", "--json").json["report"]).as_uri())
    assert hostile in page.inner_text("#labs")
    assert page.locator("img").count() == 0
    assert "OF TWO" not in page.content()


def test_a_report_needs_no_model(cli, dsn):
    load_rows(dsn, measurement=[{"person_id": 1, "measurement_source_value": "K", "value_as_number": 4}])
    cli("report", "--out", "out/page.html", "--dsn", dsn)
    assert "No model was trained" in Path("out/page.html").read_text("utf-8")


def test_the_demo_never_adds_to_other_data(cli, dsn):
    load_rows(dsn, person=[{"person_id": 1}])
    assert "already holds other data" in cli("demo", "--dsn", dsn, status=2).stderr
    assert sql(dsn, "SELECT person_id FROM person") == [(1,)]


@pytest.mark.parametrize("guide", ["guides/engineer-guide.md", "guides/researcher-guide.md", "reference/commands.md"])
def test_the_guides_commands_run_in_its_folder(cli, in_its_folder, monkeypatch, guide):
    monkeypatch.setenv("OMOP_GRAM_MAX_EPOCHS", "1")
    monkeypatch.setenv("OMOP_GRAM_MEMBERS", "1")
    monkeypatch.setenv("OMOP_GRAM_FOLDS", "1")
    blocks = re.findall(r"```(sh|python)\n(.+?)```", (DOCS / guide).read_text("utf-8"), re.DOTALL)
    assert blocks
    for language, text in blocks:
        if language == "python":
            exec(text, {})
            continue
        for program, *arguments in (shlex.split(line, comments=True) for line in text.splitlines()):
            assert program == "omop-gram"
            cli(*arguments)
