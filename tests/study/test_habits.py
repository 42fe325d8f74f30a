"""However a hospital keeps its records, the stored risks are true and are as of the day on which the data end."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import omop_gram
from benchmarks.calibration import judged
from omop_gram import demo
from omop_gram.errors import InputError
from omop_gram.study.data.observation import kind_of_periods, last_day
from omop_gram.study.data.population import scored_population, study_population
from omop_gram.study.data.records import as_dates
from omop_gram.study.definition import Design
from tests.study.hospitals import QUICK, cohort, hospital, omop, opened, source_of

END = pd.Timestamp("2020-12-29")


@pytest.mark.parametrize(
    ("habits", "people"), [("enrolment+sick_leave", 6000), ("ehr+few_deaths+sick_leave", 12_000), ("no_periods", 6000)]
)
def test_stored_risks_are_true(habits, people):
    made = demo.generate(people, labs=False, habits=habits.split("+"))
    with opened(demo.as_omop(made)) as warehouse:
        result = omop_gram.predict_hf(warehouse, explain=False, **QUICK | {"members": 3, "max_epochs": 2})
    figures = judged(result.predictions, made.truth)
    assert result.periods == ("enrolment" if "enrolment" in habits else "events")
    assert ("stays enrolled" in result.meaning) == (result.periods == "enrolment")
    assert set(result.predictions.index_date) == {END}
    assert figures["all"] == pytest.approx(1, abs=0.15)
    assert [figures["top_tenth"], figures["just_seen"]] == pytest.approx([1, 1], abs=0.25)
    assert figures["current_people_scored"] > 0.99
    assert result.backtest.low[0] < 1 < result.backtest.high[0]
    assert "not calibrated" not in result.summary()["calibration"]


def test_a_model_of_icd9_gives_the_same_people_their_risk_in_icd10():
    with opened(omop(2500, habits=("icd9",))) as warehouse:
        nine = omop_gram.predict_hf(warehouse, save_model="model", explain=False, **QUICK).predictions
    with opened(omop(2500, habits=("icd10",))) as warehouse:
        ten = omop_gram.predict_hf(warehouse, model="model", explain=False).predictions
    assert ten.person_id.equals(nine.person_id)
    assert np.median(abs(ten.risk / nine.risk - 1)) < 0.01
    assert ten.risk.sum() / nine.risk.sum() == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("habit", ["enrolment", "ehr"])
def test_one_rule_picks_those_who_train_and_those_who_are_scored(habit):
    source = source_of(omop(habits=(habit,)))
    trained = study_population(source, Design()).entries
    for index in sorted(set(trained.day))[-3:]:
        scored = set(scored_population(source.on(as_dates(index)), Design()).entries.person)
        studied = set(trained.person[trained.day == index])
        assert studied <= scored
        assert len(scored - studied) <= 2  # who leave on that very day, or are in the stay that diagnoses them


def test_scoring_as_of_a_day_is_scoring_the_warehouse_of_that_day(trained):
    made, then = hospital(habits=("no_periods",)), pd.Timestamp("2018-03-01")
    visits = made.visits[made.visits.end <= then]
    people = made.people.assign(died=made.people.died & (made.people.end <= then))
    cut = replace(
        made, people=people, visits=visits, diagnoses=made.diagnoses[made.diagnoses.visit_id.isin(visits.visit_id)]
    )
    found = []
    for each in (made, cut):
        with opened(demo.as_omop(each)) as warehouse:
            found.append(omop_gram.predict_hf(warehouse, model=trained.model, as_of="2018-03-01").work_list)
            with pytest.raises(InputError, match="after the end of the data"):
                omop_gram.predict_hf(warehouse, model=trained.model, as_of="2030-01-01")
    assert len(found[0]) > 500
    pd.testing.assert_frame_equal(*found, rtol=1e-4)


def test_the_end_of_the_data_survives_stray_dates_late_deaths_and_periods_that_run_on():
    tables = omop(2500)
    conditions, periods, last = (
        tables["condition_occurrence"],
        tables["observation_period"],
        "observation_period_end_date",
    )
    strays = conditions.drop_duplicates("person_id")[:6].assign(
        visit_occurrence_id=None, condition_occurrence_id=range(-6, 0)
    )
    strays["condition_start_date"] = END + pd.to_timedelta([20, 45, 200, 201, 900, 4000], "D")
    alive = tables["person"].person_id[~tables["person"].person_id.isin(tables["death"].person_id)][:400]
    registered = pd.DataFrame({"person_id": alive, "death_date": END + pd.to_timedelta(range(1, 401), "D")})
    changed = {
        "condition_occurrence": pd.concat([conditions, strays]),
        "death": pd.concat([tables["death"], registered]),
        "observation_period": periods.assign(
            **{last: periods[last].mask(periods[last] == END, END + pd.Timedelta(days=180))}
        ),
    }
    source = source_of(tables | changed)
    assert as_dates(source.end_of_data) == END
    assert not source.records.people.person_id[scored_population(source, Design()).entries.person].isin(alive).any()


def test_periods_that_begin_before_the_records_or_end_a_day_late_change_nothing():
    tables = omop()
    periods = tables["observation_period"].copy()
    periods.loc[periods.observation_period_end_date.idxmax(), "observation_period_end_date"] += pd.Timedelta(days=1)
    periods["observation_period_start_date"] = pd.Timestamp("1975-01-01")
    usual, odd = source_of(tables), source_of(tables | {"observation_period": periods})
    assert len(scored_population(odd, Design()).entries) == len(scored_population(usual, Design()).entries)
    assert as_dates(study_population(odd, Design()).entries.day.min()) > pd.Timestamp("2012-12-01")


def test_an_outcome_cohort_that_stops_early_or_runs_late_moves_follow_up_but_not_the_day_of_scoring():
    stays = omop(2500)["cohort"].query("cohort_definition_id == 2")
    stale, late = END - pd.Timedelta(days=730), END + pd.to_timedelta(range(1, 301), "D")
    for rows, last in [
        (stays[stays.cohort_start_date <= stale], stale),
        (pd.concat([stays, cohort(2, [1], late[150:151])]), END),
        (pd.concat([stays, cohort(2, range(1, 301), late)]), late[-1]),
    ]:
        source = source_of(omop(2500) | {"cohort": rows}, outcome_cohort=2)
        entries = study_population(source, Design()).entries
        assert as_dates(source.today) == END
        assert abs(pd.Timestamp((entries.day + entries.days).max(), unit="D") - last) < pd.Timedelta(days=7)


@pytest.mark.parametrize("per_day", [0.5, 5, 500])
def test_a_flow_ends_on_its_last_day(per_day):
    days = np.random.default_rng(0).integers(2000, size=int(2000 * per_day))
    assert last_day(np.append(days, [2300, 2400, 9000])) == days.max()


def test_periods_that_end_with_a_record_or_a_fixed_time_after_it_are_of_events():
    random = np.random.default_rng(0)
    seen, leaves = 3000 - random.integers(2000, size=1000), random.integers(500, size=1000)
    of_other_domains = np.where(random.random(1000) < 0.3, seen, seen + leaves)
    for ends in (seen, seen + 60, np.minimum(seen + 548, 3000), of_other_domains):
        assert kind_of_periods(ends, seen) == "events"
    for ends in (np.minimum(seen + leaves, 3000), seen + leaves, np.full(1000, 3000)):
        assert kind_of_periods(ends, seen) == "enrolment"
    assert source_of(omop(200, seed=1), periods="events").period_kind == "events"
