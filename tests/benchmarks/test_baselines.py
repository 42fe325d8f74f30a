"""The benchmarks' baselines and scorer: on worked examples, and against the yardsticks where a data folder has them."""

import runpy
from dataclasses import astuple, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import omop_gram
from benchmarks import SHARED, baselines, lab_data
from benchmarks.baselines import dense_gram, name_matcher
from benchmarks.scorer import Scorer, read
from tests.support import sql

QUERY = Path(baselines.__file__).with_name("lab_aggregates.sql").read_text("utf-8")
LOINC = pd.DataFrame(
    [
        ("1-1", "Glucose [Mass/volume] in Serum", "glucose", "MCnc", "Pt", "Ser"),
        ("2-2", "Glucose [Mass/volume] in Blood", "glucose", "MCnc", "Pt", "Bld"),
        ("3-3", "Glucose [Moles/volume] in Serum", "glucose", "SCnc", "Pt", "Ser"),
        ("4-4", "Glucose [Mass/volume] in Urine", "glucose", "MCnc", "Pt", "Urine"),
        ("5-5", "Sodium [Moles/volume] in Serum", "sodium", "SCnc", "Pt", "Ser"),
    ],
    columns=["LOINC_NUM", "LONG_COMMON_NAME", "COMPONENT", "PROPERTY", "TIME_ASPCT", "SYSTEM"],
)


def yardstick(name):
    if not (path := SHARED / "yardsticks" / name).exists():
        pytest.skip(f"{path} is missing")
    return runpy.run_path(str(path)) if path.suffix == ".py" else path.read_text("utf-8")


def test_the_scorer_on_a_worked_example():
    answers = pd.DataFrame({"code": ["-a", "b", "c", "d", "e"], "unit": ["g", "g", "", "g", "g"], "loinc": "1-1"})
    rows = [
        ("'-a", "g", 1, "1-1", "confident"),
        ("b", "g", 1, "2-2", "review"),
        ("b", "g", 5, "1-1", "review"),
        ("c", "", 1, "3-3", "confident"),
        ("d", "g", 1, "3-3", "review"),
        ("d", "g", 6, "1-1", "review"),
    ]
    score = Scorer(LOINC).score(pd.DataFrame(rows, columns=["code", "unit", "rank", "loinc", "status"]), answers)
    shares = {"top1": 0.2, "top1_family": 0.4, "top1_test": 0.6, "top5": 0.4}
    assert score == {"codes": 5, **shares, "confident_share": 0.4, "confident_family_precision": 0.5}


def test_the_name_matcher_finds_the_closest_name():
    codes = pd.DataFrame({"code": ["a", "b"], "unit": "", "name": ["SODIUM", "Glucos"], "specimen": ["", "urine"]})
    found = name_matcher.candidates(codes, LOINC)
    assert found["rank"].tolist() == [1, 2, 3, 4, 5] * 2
    assert found.loinc[found["rank"] == 1].tolist() == ["5-5", "4-4"]


def test_the_scorer_agrees_with_the_yardstick():
    theirs = yardstick("score_mapping.py")
    loinc, answers = read(SHARED / "data/loinc/Loinc.csv.gz"), read(SHARED / "data/labs/amsterdam.answers.csv")
    answers = answers.assign(unit=answers.unit.where(answers.index % 2 == 0, "")).drop_duplicates(["code", "unit"])
    # Candidates are drawn from the answer's own component, so that every kind of near miss occurs.
    rows = answers.merge(loinc, left_on="loinc", right_on="LOINC_NUM")[["code", "unit", "COMPONENT"]].merge(loinc)
    rows = rows.sample(frac=0.9, random_state=0).rename(columns={"LOINC_NUM": "loinc"})
    rows["rank"] = rows.groupby(["code", "unit"]).cumcount() + 1
    rows["status"] = np.random.default_rng(0).choice(["confident", "review"], len(rows))
    score = Scorer(loinc).score(rows, answers)
    assert score == theirs["score"](rows, answers)
    assert 0 < score["top1"] < score["top1_family"] < score["top1_test"]


@pytest.mark.parametrize("name", dense_gram.SHAPES)
def test_dense_gram_agrees_with_the_yardstick(name):
    theirs = yardstick("dense_gram.py")
    assert astuple(dense_gram.SHAPES[name]) == theirs["SHAPES"][name]
    full = dense_gram.SHAPES[name]
    shape = replace(full, patients=20, visits=20 * full.visits // full.patients, embedding=8, hidden=6)
    people = dense_gram.patients(shape)
    np.testing.assert_equal(people, theirs["patients"](shape))
    np.testing.assert_equal(dense_gram.ancestors(shape), theirs["ancestors"](shape))
    ours, other = dense_gram.DenseGram(shape).eval(), theirs["DenseGram"](shape).eval()
    other.load_state_dict(dict(zip(other.state_dict(), ours.state_dict().values(), strict=True)))
    torch.testing.assert_close(ours.loss(people), theirs["loss"](other, people, shape, "cpu"))


@pytest.mark.parametrize("engine", ["duckdb", "postgres"])
def test_the_lab_query_agrees_with_the_yardstick(engine, dsn, tmp_path):
    theirs = yardstick("textbook_lab_aggregates.sql")
    lab_data.write(tmp_path / "measurement", 5000, 64, "usual")
    with omop_gram.connect(dsn) as warehouse:
        omop_gram.load(warehouse, tmp_path / "measurement")
    sql(dsn, "UPDATE measurement SET value_as_number = 7 WHERE measurement_source_value = 'LAB000003'")
    ours, expected = (sorted(sql(dsn, query)) for query in (QUERY, theirs))
    assert len(ours) == 64
    for row, other in zip(ours, expected, strict=True):
        assert list(row) == [pytest.approx(value) for value in other]
