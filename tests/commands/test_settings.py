import json
import subprocess
import sys
from pathlib import Path

import pytest

from omop_gram.settings import Settings
from tests.extraction.test_diagnoses import condition, omop
from tests.support import sql


def test_a_flag_beats_the_environment_which_beats_the_file(monkeypatch):
    Path("omop-gram.toml").write_text('dsn = "file"\ncdm-schema = "file"\nresults_schema = "file"')
    monkeypatch.setenv("OMOP_GRAM_DSN", "environment")
    monkeypatch.setenv("OMOP_GRAM_CDM_SCHEMA", "environment")
    chosen = Settings.resolve(dsn="flag")
    assert (chosen.dsn, chosen.cdm_schema, chosen.results_schema) == ("flag", "environment", "file")


def test_a_commands_own_options_follow_the_same_order(cli, duckdb_dsn, monkeypatch):
    omop(duckdb_dsn, [condition("428.0")], measurement=[{"person_id": 1, "measurement_source_value": "K"}])
    Path("omop-gram.toml").write_text('[extract]\nonly = "labs"')
    assert list(cli("extract", "--json").json["tables"]) == ["lab_aggregate"]
    monkeypatch.setenv("OMOP_GRAM_ONLY", "panels")
    assert list(cli("extract", "--json").json["tables"]) == ["lab_panel"]
    assert "visit_code" in cli("extract", "--only", "visits", "--json").json["tables"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_the_file_may_come_from_a_windows_editor(encoding):
    Path("omop-gram.toml").write_bytes('\r\nResults-Schema = "résultats"\r\n'.encode(encoding))
    assert Settings.resolve().results_schema == "résultats"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('result-schema = "x"', "Did you mean results_schema?"),
        ('[extrakt]\nonly = "labs"', "Did you mean extract?"),
        ('[extract]\ndictionery = "x"', "Did you mean dictionary?"),
        ('[extract]\nonly = "all"', "section [extract], only: 'all' is not one of"),
        ('[extract]\ndsn = "x"', "Move it above the first section"),
        ('stages = ["extract"]', "such as [run]"),
        ("dsn = 5", "must be text"),
        ("dsn = duckdb://", "not valid TOML"),
    ],
)
def test_a_mistyped_setting_is_an_error_with_a_suggestion(cli, text, message):
    Path("omop-gram.toml").write_text(text)
    assert message in cli("extract", "--json", status=2).json["error"]


def test_so_is_a_mistyped_variable(cli, monkeypatch):
    monkeypatch.setenv("OMOP_GRAM_RESULT_SCHEMA", "x")
    assert "Did you mean OMOP_GRAM_RESULTS_SCHEMA?" in cli("extract", status=2).stderr


def test_a_required_option_may_come_from_the_file(cli, duckdb_dsn):
    omop(duckdb_dsn, [condition("428.0")])
    assert "--keep-runs is required" in cli("prune", status=2).stderr
    Path("omop-gram.toml").write_text("[prune]\nkeep-runs = 3")
    assert cli("prune", "--json").json == {"runs_pruned": 0}


def test_logs_can_be_json_and_the_run_is_recorded(cli, duckdb_dsn):
    omop(duckdb_dsn, [condition("428.0"), condition("401.9")])
    result = cli("extract", "--only", "visits", "--log-format", "json")
    assert "Extracting diagnoses" in [json.loads(line)["message"] for line in result.stderr.splitlines()]
    query = "SELECT settings, versions, row_counts, timings FROM omop_gram.run ORDER BY run_id DESC"
    settings, versions, row_counts, timings = map(json.loads, sql(duckdb_dsn, query)[0])
    assert (settings["only"], row_counts["visit_code"], list(timings)) == ("visits", 2, ["extract"])
    assert versions["python"] == sys.version.split()[0]


def test_help_imports_neither_torch_nor_pandas():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "omop_gram", "--help"], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "click" in imported
    assert "build-ccs" in done.stdout
    assert not imported & {"torch", "pandas"}
