"""Who is in a study, on hand-made people whose answers are worked out here."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from omop_gram.errors import InputError
from omop_gram.gram.settings import named
from omop_gram.study.data import splits
from omop_gram.study.data.follow_up import ENDINGS
from omop_gram.study.data.histories import CONTEXT, read_histories
from omop_gram.study.data.population import scored_population, study_population
from omop_gram.study.data.records import NEVER
from omop_gram.study.definition import Design
from omop_gram.study.evaluation.promotion import against_current
from omop_gram.study.experiment import Experiment
from omop_gram.study.heart_failure import is_heart_failure
from omop_gram.study.models import risk_model
from omop_gram.study.models.vocabulary import ModelVocabulary, presence
from omop_gram.terminology import icd, packaged
from tests.study.hospitals import by_hand, cohort, day, day_numbers, omop, source_of

FIRST = (10, 10, "401.9")
END = 1095
PEOPLE = {
    1: {"visits": [FIRST]},
    2: {"visits": [FIRST, (730, 730, "402.91")]},  # on the last day at risk
    3: {"visits": [FIRST, (731, 731, "I50.9")]},  # a day too late
    4: {"visits": [(-900, -900, "428.0"), FIRST]},  # before enrolment
    5: {"visits": [FIRST, (360, 370, "428.0")]},  # in a stay that spans the index date
    6: {"visits": [FIRST], "periods": [(0, 729)]},  # leaves early
    7: {"visits": [FIRST, (400, 400, "428.0")], "periods": [(0, 729)]},  # so does this case
    8: {"visits": [FIRST], "periods": [(0, 480)], "death": 500},
    9: {"visits": [FIRST, (380, 380, "428")], "death": 500},
    10: {"visits": [(300, 366, "401.9")], "born": 1990},  # nothing is known until the stay ends
    11: {"visits": [FIRST], "periods": [(0, 199), (200, 600), (300, END)]},  # one unbroken period
    12: {"visits": [FIRST], "periods": [(0, 300), (400, 700)]},
    13: {"visits": [FIRST, (650, 650, "428.0")], "periods": [(0, 600)]},  # diagnosed after leaving
}
PEOPLE = {person: {"periods": [(0, END)]} | facts for person, facts in PEOPLE.items()}


@pytest.fixture(scope="module")
def source():
    return source_of(by_hand(PEOPLE))


def listed(source, population):
    """By person and index date: how follow-up ended, and after how many days."""
    entries = population.entries
    keys = zip(source.records.people.person_id[entries.person], day_numbers(entries.day), strict=True)
    if "ending" not in entries:
        return set(keys)
    return {key: (ENDINGS[row.ending], row.days) for key, row in zip(keys, entries.itertuples(), strict=True)}


def test_the_default_design(source):
    study = study_population(source, Design())
    to_the_end = {(person, index): ("censored", END - index) for person in (1, 10, 11) for index in (365, 730)}
    assert listed(source, study) == to_the_end | {
        (2, 365): ("outcome", 365),
        (3, 365): ("outcome", 366),
        (3, 730): ("outcome", 1),
        (6, 365): ("censored", 364),
        (7, 365): ("outcome", 35),
        (8, 365): ("death", 135),
        (9, 365): ("outcome", 15),
        (13, 365): ("censored", 235),
    }
    assert study.attrition.iloc[-1][["n_entries", "n_people", "n_cases"]].tolist() == [14, 10, 4]


def test_a_gap_moves_the_window_and_deaths_and_ages_can_be_left_out(source):
    def people(**options):
        return {person for person, _ in listed(source, study_population(source, Design(**options)))}

    found = listed(source, study_population(source, Design(gap_days=20)))
    assert (found[2, 365], found[3, 365], found[7, 365]) == (("outcome", 345), ("outcome", 346), ("outcome", 15))
    assert people() - people(gap_days=20) == {9}
    assert people() - people(deaths="exclude") == {8, 9}
    assert (people() - people(min_age=22), people(max_age=21)) == ({10}, {10})


def test_those_at_risk_now_are_alive_enrolled_and_without_heart_failure(source):
    assert listed(source, scored_population(source, Design())) == {(1, END), (10, END), (11, END)}
    earlier = source.on(day(365))
    assert {person for person, _ in listed(earlier, scored_population(earlier, Design()))} == PEOPLE.keys() - {4, 12}


def test_where_leaving_is_unknown_recent_patients_are_followed_to_the_end_of_the_data():
    people = {
        1: {"visits": [(0, 0, "401.9"), (1825, 1825, "486")]},  # away for years, and then back
        2: {"visits": [(0, 0, "401.9"), (400, 400, "486")]},  # never comes back
        3: {"visits": [(0, 0, "401.9"), (1100, 1100, "486"), (1500, 1500, "428.0")]},
    }
    source = source_of(by_hand({person: facts | {"periods": []} for person, facts in people.items()}))
    assert listed(source, study_population(source, Design())) == {
        (1, 365): ("censored", 1460),
        (3, 365): ("outcome", 1135),
        (3, 1460): ("outcome", 40),
        **{(2, index): ("censored", 1825 - index) for index in (365, 730, 1095)},
    }
    assert listed(source, scored_population(source, Design())) == {(1, 1825)}


def test_a_period_left_open_ends_with_the_data():
    people = {1: {"visits": [FIRST, (900, 900, "486")], "periods": [(0, 32_000)]}}
    source = source_of(by_hand(people))
    assert listed(source, study_population(source, Design())) == {(1, 535): ("censored", 365)}
    assert listed(source, scored_population(source, Design())) == {(1, 900)}


def test_cohorts_give_the_index_dates_and_any_outcome_which_may_recur():
    targets = cohort(5, [1, 1, 1, 2, 4, 6, 12, 99], map(day, [20, 20, 500, 20, 20, 500, 350, 20]))
    outcomes = cohort(6, [1, 1, 2], map(day, [385, 600, 20]))
    source = source_of(by_hand(PEOPLE) | {"cohort": pd.concat([targets, outcomes])}, target_cohort=5, outcome_cohort=6)
    first = {(1, 20): ("outcome", 365), (4, 20): ("censored", END - 20), (6, 500): ("censored", 229)}
    again, same_day = {(1, 500): ("outcome", 100)}, {(2, 20): ("censored", END - 20)}
    for days, expected in {None: first, 116: first, 115: first | again, 0: first | again | same_day}.items():
        assert listed(source, study_population(source, Design(lookback_days=days))) == expected
        assert listed(source, scored_population(source, Design(lookback_days=days))) == expected.keys()


def test_a_history_is_in_the_order_that_it_became_known():
    visits = [
        (50, 50, "486"),
        (10, 60, "401.9", "250.00"),
        (60, 60, "401.9", "272.4"),
        (5, 5, "311"),
        (90, 101, "585.9"),
    ]
    records = source_of(by_hand({-(2**62): {"visits": visits}})).records
    index = np.datetime64(day(100)).astype(int)
    histories = read_histories(records, pd.DataFrame({"person": [0, 0], "day": [index - 45, index]}))
    sequences = histories.sequences
    codes = [[records.codes[code][7:] for code in sequences.visits[visit]] for visit in range(len(sequences.visits))]
    assert codes == [["311"], ["486"], ["250.00", "272.4", "401.9"]]
    assert (sequences.lengths.tolist(), day_numbers(histories.days)) == ([2, 3], [5, 50, 60])
    context = dict(zip(CONTEXT, sequences.context[1], strict=True))
    assert np.expm1([context["days since the last visit"], context["visits"]]) == pytest.approx([40, 3])
    assert (60 + 20 * context["age"], context["female"]) == pytest.approx((59.77, 1), abs=0.01)


def test_the_heart_failure_codes():
    def matching(revision, codes):
        return {code for code in codes if is_heart_failure(f"{revision}:{icd.dotted(revision, code)}")}

    systolic_and_so_on = {f"428{kind}{acuity}" for kind in "234" for acuity in "0123"}
    hypertensive = {f"402{kind}1" for kind in "019"} | {f"404{kind}{last}" for kind in "019" for last in "13"}
    assert (
        matching("ICD9CM", packaged.icd9_codes())
        == {"39891", "4280", "4281", "4289"} | systolic_and_so_on | hypertensive
    )
    icd10 = matching("ICD10CM", packaged.icd10_codes())
    assert {code for code in icd10 if not code.startswith("I50")} == {"I0981", "I110", "I130", "I132"}
    assert "I50814" in icd10
    assert is_heart_failure("SNOMED:1", ancestors=["SNOMED:2", "SNOMED:84114007"])
    assert is_heart_failure("SNOMED:1", equivalents=["ICD9CM:428.1", "ICD10CM:I50.1"])
    assert not is_heart_failure("SNOMED:1", equivalents=["ICD9CM:404.91", "ICD9CM:585.9"])


def test_heart_failure_is_found_alike_in_snomed_and_icd():
    by_icd, by_snomed = (source_of(omop(300, coding)).first_outcome("onset") for coding in ("icd", "snomed"))
    assert (by_icd < NEVER).sum() > 20
    assert np.array_equal(by_icd, by_snomed)


@pytest.fixture(scope="module")
def generated():
    return source_of(omop(2500))


@pytest.mark.parametrize("split", ["person", "time"])
def test_nobody_is_on_both_sides(generated, split):
    study = Experiment(generated, Design(split=split), seed=3)
    training, test = study.training, study.test
    assert set(training.person_ids).isdisjoint(test.person_ids)
    assert not splits.is_held_out(training.person_ids, 3).any()
    assert (training.entries.day.max() + 365 <= test.entries.day.min()) == (split == "time")
    for fit, held in splits.folds(training.person_ids, 5, 3):
        assert set(training.person_ids[fit]).isdisjoint(training.person_ids[held])


def test_two_models_are_compared_on_people_whom_no_split_trains_on(generated):
    by_person, by_time = (Experiment(generated, Design(1095, split=split), seed=3) for split in ("person", "time"))
    was_trained_on = np.isin(by_time.test.person_ids, by_person.training.person_ids)
    remembered = by_time.test.take(np.flatnonzero(was_trained_on & by_time.test.labels)).histories.sequences.starts
    remembers = SimpleNamespace(risks=lambda histories: 0.1 + 0.8 * np.isin(histories.sequences.starts, remembered))
    assert by_time.test.labels[was_trained_on].any()
    assert set(against_current(remembers, remembers, by_time.test, 3).query("metric == 'auroc'").value) == {0.5}


def test_a_regression_gets_fewer_people_the_more_ancestors_they_have(generated, monkeypatch):
    sample = Experiment(generated, Design(), seed=0).training
    monkeypatch.setattr(risk_model, "LINEAR_VALUES", 50_000)
    for method in ("rnn", "gram"):
        kept = sample.take(sample.thinned(named(method), seed=0)).histories
        vocabulary = ModelVocabulary.learn(kept, named(method), seed=0)
        values = presence(kept.sequences, vocabulary.read(kept.meanings), len(vocabulary.nodes)).nnz
        assert values == pytest.approx(50_000, rel=0.2)


@pytest.mark.parametrize("ids", [np.arange(20_000), -(2**62) + 1024 * np.arange(20_000)])
def test_the_split_is_75_10_15(ids):
    rest = ids[~splits.is_held_out(ids, 0)]
    ((fit, held),) = splits.folds(rest, 1, 0)
    assert np.array([len(fit), len(held)]) / len(ids) == pytest.approx([0.75, 0.10], abs=0.01)


def test_matched_sets_follow_the_paper(generated):
    records, onset = generated.records, generated.first_outcome("onset")
    entries = Experiment(generated, Design(case_control=True, gap_days=10), seed=0).matched.entries
    entries = entries.join(records.people[["sex", "birth_year"]], on="person")
    cases, controls = entries[entries.label], entries[~entries.label]
    assert len(cases) > 50
    assert entries.person.is_unique
    assert (onset[cases.person] == cases.day + 11).all()
    assert (onset[controls.person] > controls.day + 11 + 182).all()
    assert (generated.outcomes.groupby("person").known.nunique()[cases.person] >= 3).all()
    sets = entries.groupby(["day", "sex", "birth_year", "is_test"]).label.agg(["sum", "size"])
    assert ((sets["sum"] > 0) & (sets["size"] > sets["sum"]) & (sets["size"] <= 11 * sets["sum"])).all()


@pytest.mark.parametrize(
    "bad",
    [
        {"horizon_days": 0},
        {"gap_days": -1},
        {"split": "site"},
        {"other_horizons": (365,)},
        {"min_age": 9, "max_age": 8},
    ],
)
def test_a_senseless_design_is_refused(bad):
    with pytest.raises(InputError):
        Design(**bad)
