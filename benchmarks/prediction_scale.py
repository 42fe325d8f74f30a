"""Time and peak memory of `predict-hf` on generated warehouses, each command in a process of its own."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from omop_gram.hierarchy import icd, packaged

# People and visits each: the GRAM paper's largest set, a million people to score, and a model to score them with.
SHAPES = {"train": (258_555, 54), "score": (1_000_000, 10), "model": (5_000, 10)}
_PEOPLE_A_FILE = 50_000
_DAYS = 8 * 365


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks prediction_scale", description=__doc__)
    parser.add_argument("case", choices=["train", "score"])
    parser.add_argument("--share", type=float, default=1.0, help="of the people")
    chosen = parser.parse_args(arguments)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        options = ["--members=1", "--max-epochs=1"]
        if chosen.case == "score":
            small = prepare(folder / "small", *SHAPES["model"])
            measure(small, "predict-hf", "--max-epochs=1", f"--save-model={folder / 'model'}")
            options = [f"--model={folder / 'model'}"]
        people, visits = int(SHAPES[chosen.case][0] * chosen.share), SHAPES[chosen.case][1]
        figures = measure(prepare(folder / "large", people, visits), "predict-hf", *options)
    print(json.dumps({"case": chosen.case, "people": people, "visits": people * visits, **figures}))


def prepare(folder: Path, people: int, visits: int) -> Path:
    """Loads a warehouse with two Zipf-distributed codes a visit. One person in ten gets heart failure."""
    random = np.random.default_rng(0)
    listed = [
        icd.dotted(icd.ICD9, code) for code in packaged.icd9_codes() if code[:3] not in ("398", "402", "404", "428")
    ]
    codes = ["428.0", *random.permutation(listed)[:10_000]]
    weights = 1 / np.arange(1, len(codes))
    for first in range(0, people, _PEOPLE_A_FILE):
        ids = np.arange(first, min(first + _PEOPLE_A_FILE, people))
        visit = np.arange(first * visits, (ids[-1] + 1) * visits)
        dates = np.datetime64("2005-01-01") + random.integers(_DAYS, size=len(visit))
        drawn = 1 + random.choice(len(weights), 2 * len(visit), p=weights / weights.sum())
        drawn[:: 20 * visits] = 0
        tables = {
            "person": {"person_id": ids, "year_of_birth": random.integers(1920, 1980, len(ids))},
            "visit_occurrence": {"visit_occurrence_id": visit, "person_id": visit // visits, "visit_start_date": dates},
            "condition_occurrence": {
                "condition_occurrence_id": 2 * visit[0] + np.arange(len(drawn)),
                "person_id": visit.repeat(2) // visits,
                "visit_occurrence_id": visit.repeat(2),
                "condition_start_date": dates.repeat(2),
                "condition_source_value": pd.Categorical.from_codes(drawn, codes),
            },
        }
        part = folder / "export" / str(first)
        part.mkdir(parents=True)
        for table, columns in tables.items():
            pd.DataFrame(columns).to_parquet(part / f"{table}.parquet")
    measure(folder, "load", *map(str, (folder / "export").iterdir()))
    return folder


def measure(folder: Path, *command: str) -> dict[str, float]:
    started = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "omop_gram", *command], cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{command[0]} failed")
    seconds = {"seconds": time.perf_counter() - started, "cpu_seconds": usage.ru_utime + usage.ru_stime}
    return {name: round(value, 2) for name, value in (seconds | {"peak_gb": usage.ru_maxrss * 1024 / 1e9}).items()}
