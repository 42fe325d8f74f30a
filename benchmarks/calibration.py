"""Stored over true risks, through the commands with default settings, on simulated hospitals whose risks are known."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import duckdb
import pandas as pd

from benchmarks import SHARED
from omop_gram import demo

YARDSTICK = SHARED / "yardsticks" / "known_risk.py"
HABITS = ["enrolment", "enrolment+sick_leave", "ehr", "no_periods+few_deaths", "ehr+few_deaths+sick_leave"]
REVISIONS = "icd9-to-icd10"


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks calibration", description=__doc__)
    parser.add_argument("--habits", action="append", help=f"by default {', '.join(HABITS)} and {REVISIONS}")
    parser.add_argument("--people", type=int, default=30_000)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3, 4, 5])
    parser.add_argument("--own", action="store_true", help="the project's own hospital, even if the yardstick is there")
    chosen = parser.parse_args(arguments)
    simulation = "own" if chosen.own or not YARDSTICK.exists() else YARDSTICK.name
    for habits in chosen.habits or [*HABITS, REVISIONS]:
        runs = pd.DataFrame(_trial(simulation, habits, chosen.people, seed) for seed in chosen.seeds)
        figures = runs.mean().round(3).to_dict() | {"by_seed": runs.round(3).to_dict("list")}
        print(json.dumps({"habits": habits, "simulation": simulation, "people": chosen.people, **figures}), flush=True)


def judged(risks: pd.DataFrame, truth: pd.DataFrame) -> dict[str, float]:
    """Stored over true risk in three groups, and the share of current people who got a risk."""
    rows = risks.merge(truth)
    groups = {"all": rows, "top_tenth": rows.nlargest(len(rows) // 10, "risk")}
    groups["just_seen"] = rows[rows.days_since_visit < 30]
    figures = {name: group.risk.sum() / group.true_risk.sum() for name, group in groups.items()}
    return figures | {"current_people_scored": truth.person_id[truth.must_score].isin(rows.person_id).mean()}


def _trial(simulation: str, habits: str, people: int, seed: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as name:
        folder, other = Path(name), Path(name) / "other"
        truth = _loaded(folder, simulation, "enrolment+icd9" if habits == REVISIONS else habits, people, seed)
        started = time.perf_counter()
        risks = _risks(folder, "--save-model", "model")
        if habits != REVISIONS:
            return judged(risks, truth) | {"seconds": time.perf_counter() - started}
        _loaded(other, simulation, "enrolment+icd10", people, seed)
        both = risks.merge(_risks(other, "--model", str(folder / "model")), on="person_id")
        return {"icd10_over_icd9": both.risk_y.sum() / both.risk_x.sum()}


def _loaded(folder: Path, simulation: str, habits: str, people: int, seed: int) -> pd.DataFrame:
    if simulation == "own":
        hospital = demo.generate(people, seed=seed, labs=False, habits=habits.split("+"))
        demo.export(demo.as_omop(hospital), folder / "omop")
        truth = hospital.truth
    else:
        subprocess.run([sys.executable, YARDSTICK, "write", folder, habits, str(people), str(seed)], check=True)
        truth = pd.read_csv(folder / "truth.csv")
    _command(folder, "load", "omop")
    return truth


def _risks(folder: Path, *options: str) -> pd.DataFrame:
    _command(folder, "predict-hf", *options)
    with duckdb.connect(folder / "warehouse.duckdb", read_only=True) as database:
        return database.sql("SELECT person_id, risk FROM omop_gram.hf_prediction").df()


def _command(folder: Path, *arguments: str) -> None:
    subprocess.run([sys.executable, "-m", "omop_gram", *arguments], cwd=folder, check=True, capture_output=True)
