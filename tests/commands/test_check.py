import pytest

from omop_gram import demo
from tests.study.hospitals import hospital, omop, opened


@pytest.mark.parametrize(
    ("habit", "periods", "condition"),
    [("enrolment", "enrolment", "stays enrolled"), ("ehr", "events", "left"), ("no_periods", "events", "left")],
)
def test_check_says_what_the_periods_are_and_what_a_risk_will_mean(cli, dsn, habit, periods, condition):
    with opened(omop(300, habits=(habit,)), dsn):
        pass
    summary = cli("check", "--dsn", dsn, "--json").json
    assert summary["periods"] == periods
    assert summary["meaning"].startswith("A risk will be the chance that")
    assert condition in summary["meaning"]
    assert {"command": "predict", "ready": True, "lacks": ""} in summary["commands"]


def test_i2b2_has_no_enrolment(cli, duckdb_dsn):
    with opened(demo.as_i2b2(hospital(300)), duckdb_dsn):
        pass
    assert cli("check", "--json").json["periods"] == "events"
