"""What a study's section leaves out, on tables made by hand."""

from dataclasses import replace

import pandas as pd
import pytest
from matplotlib.figure import Figure

import omop_gram
from omop_gram.report import plots
from omop_gram.report.study_section import study_section
from omop_gram.stages.write_report import read_study


@pytest.fixture(scope="module")
def section():
    """The section of a study that has only the given tables."""
    with omop_gram.connect("duckdb:///:memory:") as warehouse:
        empty = read_study(warehouse.results, "none")

    def made(**tables):
        frames = {
            name: pd.DataFrame(rows).reindex(columns=getattr(empty, name).columns) for name, rows in tables.items()
        }
        return study_section(replace(empty, **frames))

    return made


def test_participants_are_hidden_by_people_and_no_share_gives_a_hidden_count_away(section):
    rows = [
        ("all", "entries", 1000, 400, None),
        ("all", "race: rare", 40, 3, 0.04),
        ("all", "female", 504, 200, 0.504),
        ("with the outcome", "entries", 43, 30, None),
        ("with the outcome", "race: rare", 12, 1, 12 / 43),
        ("with the outcome", "female", 37, 25, 37 / 43),
        ("test", "entries", 150, 60, None),
        ("test", "female", 25, 10, 25 / 150),
    ]
    rows = pd.DataFrame(rows, columns=["sample", "characteristic", "n", "n_people", "share"])
    cells = section(participants=rows.rename_axis("position").reset_index())["participants"]
    assert cells.T.to_dict("list") == {
        "entries": ["1,000", "40", "150"],
        "female": ["500 (50%)", "40 (100%)", "under 11"],
    }


@pytest.mark.parametrize(
    ("caught", "flagged", "is_shown"),
    [(25, 200, True), (10, 200, False), (40, 200, False), (25, 35, False), (25, 965, False)],
)
def test_a_threshold_is_shown_only_if_all_four_of_its_cells_are_large(section, caught, flagged, is_shown):
    group = {"model": "ours", "subgroup": "all", "n_entries": 1000, "n_people": 1000, "n_cases": 50, "threshold": 0.1}
    metrics = [
        group | {"metric": "sensitivity", "value": caught / 50},
        group | {"metric": "n_flagged", "value": flagged},
    ]
    assert len(section(metrics=metrics)["thresholds"]) == is_shown


@pytest.mark.parametrize(
    ("just_seen", "by_date", "expected"),
    [
        (30, (30, 30), ["all", "just seen", "2020-01", "2021-01"]),
        (10, (50, 10), ["all"]),
        (55, (30, 30), ["all", "2020-01", "2021-01"]),
        (60, (55, 5), ["all", "just seen"]),
    ],
)
def test_no_backtest_row_leaves_a_small_rest(section, just_seen, by_date, expected):
    rows = {
        "index_date": pd.to_datetime([None, None, "2020-01-17", "2021-01-17"]),
        "subgroup": ["all", "just seen", "all", "all"],
        "n_entries": [2000, 500, 1000, 1000],
        "n_cases": [60, just_seen, *by_date],
    }
    assert [row.month or row.subgroup for row in section(backtest=rows)["backtest"].itertuples()] == expected


def test_a_subgroup_is_left_out_if_the_rest_beside_it_is_small(section):
    cases = {"all": 60, "female": 53, "male": 7, "age under 50": 3, "age 50 to 64": 12, "age 65 to 79": 45}
    cases |= {"race: A": 49, "race: B": 11}
    group = {"model": "ours", "metric": "brier", "n_entries": 1000, "n_people": 1000}
    card = [{"section": "Model", "item": "model", "value": "ours"}]
    found = section(card=card, metrics=[group | {"subgroup": name, "n_cases": n} for name, n in cases.items()])
    assert found["groups"].subgroup.tolist() == ["age 65 to 79", "race: A", "race: B"]


def test_the_calibration_plot_allows_for_censoring():
    bins = {"model": "ours", "x": [0.1, 0.3, 0.5], "y": [0.1, 0.3, 0.5], "n_entries": 100, "n_cases": [5, 15, 25]}
    axes = Figure().add_subplot()
    plots.calibration.__wrapped__(axes, pd.DataFrame(bins))
    assert list(axes.lines[0].get_ydata()) == pytest.approx([0.2, 0.5])
