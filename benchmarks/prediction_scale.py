"""Time and peak memory of the prediction commands on generated warehouses, each command in a process of its own."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from omop_gram.terminology import icd, packaged

ONE_EPOCH = ("--members=1", "--max-epochs=1")
COMMANDS = {
    "predict-hf": ("predict-hf", *ONE_EPOCH, "--save-model=model"),
    "predict-next": ("predict-next", *ONE_EPOCH),
    "predict-hf --model": ("predict-hf", "--model=model"),
    "validate": ("validate", "--model=model"),
    "compare": ("compare", "--methods=rnn", "--shares=1", "--seeds=1", "--max-epochs=1"),
    "load again": ("load", "export"),
    "check": ("check",),
    "extract": ("extract",),
    "build-ccs": ("build-ccs",),
    "report": ("report",),
    "run": ("run",),
}
# "long": one patient has 20,000 visits. "deep": the codes are SNOMED's, each with 100 of 5,000 ancestors.
SHAPES = {"usual": list(COMMANDS), "long": ["predict-hf", "predict-next"], "deep": ["predict-hf", "predict-next"]}
_PEOPLE_A_FILE = 50_000
_CODES = 10_000
_LAST_DAY, _DAYS = np.datetime64("2012-12-31"), 8 * 365


def main(arguments: list[str]) -> None:
    cases = {"train": train, "score": score, "scaling": scaling}
    parser = argparse.ArgumentParser(prog="python -m benchmarks prediction_scale", description=__doc__)
    parser.add_argument("case", choices=cases)
    parser.add_argument("--share", type=float, default=1.0, help="of the people")
    parser.add_argument("--shape", choices=SHAPES, action="append", help="for scaling; by default, all")
    chosen = parser.parse_args(arguments)
    with tempfile.TemporaryDirectory() as folder:
        for figures in cases[chosen.case](Path(folder), chosen):
            print(json.dumps({"case": chosen.case, **figures}), flush=True)


def train(folder: Path, chosen: argparse.Namespace) -> Iterator[dict]:
    """The size of the GRAM paper's largest set: extraction, one epoch, the baselines, scoring and explanations."""
    people = int(258_555 * chosen.share)
    yield {"people": people, "visits": 54 * people} | measure(prepare(folder, people, 54), "predict-hf", *ONE_EPOCH)


def score(folder: Path, chosen: argparse.Namespace) -> Iterator[dict]:
    """Extraction, scoring by the default five networks, and explanations."""
    people, model = int(1_000_000 * chosen.share), folder / "model"
    measure(prepare(folder / "small", 5000, 10), "predict-hf", "--max-epochs=1", f"--save-model={model}")
    figures = measure(prepare(folder / "large", people, 10), "predict-hf", f"--model={model}")
    yield {"people": people, "visits": 10 * people} | figures


def scaling(folder: Path, chosen: argparse.Namespace) -> Iterator[dict]:
    """Each command on a warehouse, and on one a tenth of its size. The first command extracts too."""
    people = int(100_000 * chosen.share)
    for shape in chosen.shape or SHAPES:
        sizes = [prepare(folder / shape / str(size), size, 10, shape) for size in (people // 10, people)]
        for name in SHAPES[shape]:
            tenth, whole = (measure(each, *COMMANDS[name]) for each in sizes)
            ratio = {"tenth_seconds": tenth["seconds"], "ratio": round(whole["seconds"] / tenth["seconds"], 1)}
            yield {"shape": shape, "command": name, "people": people} | whole | ratio


def prepare(folder: Path, people: int, visits: int, shape: str = "usual") -> Path:
    """Loads a warehouse with two Zipf-distributed codes a visit. One person in ten gets heart failure, code 0."""
    random = np.random.default_rng(0)
    listed = sorted({code for code in packaged.icd9_codes() if code[:3] not in ("398", "402", "404", "428")})
    codes = ["428.0", *(icd.dotted(icd.ICD9, code) for code in random.permutation(listed)[:_CODES])]
    weights = 1 / np.arange(1, len(codes))
    for first in range(0, people, _PEOPLE_A_FILE):
        ids = np.arange(first, min(first + _PEOPLE_A_FILE, people))
        person, days_ago = ids.repeat(visits), random.integers(_DAYS, size=len(ids) * visits)
        if shape == "long" and ids[-1] == people - 1:
            person, days_ago = np.append(person, np.full(20_000, ids[-1])), np.append(days_ago, np.arange(20_000))
        visit, dates = first * visits + np.arange(len(person)), _LAST_DAY - days_ago
        drawn = 1 + random.choice(len(weights), 2 * len(visit), p=weights / weights.sum())
        drawn[: 2 * len(ids) * visits : 20 * visits] = 0
        tables: dict[str, dict] = {
            "person": {"person_id": ids, "year_of_birth": random.integers(1920, 1955, len(ids))},
            "visit_occurrence": {"visit_occurrence_id": visit, "person_id": person, "visit_start_date": dates},
            "condition_occurrence": {
                "condition_occurrence_id": 2 * visit[0] + np.arange(len(drawn)),
                "person_id": person.repeat(2),
                "visit_occurrence_id": visit.repeat(2),
                "condition_start_date": dates.repeat(2),
            },
        }
        if shape == "deep":
            tables["condition_occurrence"]["condition_concept_id"] = drawn + 1
            tables |= {} if first else _snomed(random)
        else:
            tables["condition_occurrence"]["condition_source_value"] = pd.Categorical.from_codes(drawn, codes)
        part = folder / "export" / str(first)
        part.mkdir(parents=True)
        for table, columns in tables.items():
            pd.DataFrame(columns).to_parquet(part / f"{table}.parquet")
    measure(folder, "load", "export")
    return folder


def _snomed(random: np.random.Generator) -> dict[str, dict]:
    """Concept n + 1 is code n. Of a code's ancestors, the nearest is one of 300."""
    leaves, ids = np.arange(1, _CODES + 2), np.arange(1, _CODES + 5002)
    inner = ids[len(leaves) :]
    above = [[random.choice(inner[:300]), *random.choice(inner[300:], 99, replace=False)] for _ in leaves]
    names = ["84114007", *map(str, ids[1:] + 990_000_000)]
    levels = np.tile(1 + -(-np.arange(100) // 10), len(leaves))
    concept = {"concept_id": ids, "concept_code": names, "concept_name": names, "vocabulary_id": "SNOMED"}
    pairs = {"ancestor_concept_id": np.ravel(above), "descendant_concept_id": leaves.repeat(100)}
    return {
        "concept": concept | {"domain_id": "Condition", "standard_concept": "S"},
        "concept_ancestor": pairs | {"min_levels_of_separation": levels, "max_levels_of_separation": levels},
    }


def measure(folder: Path, *command: str) -> dict[str, float]:
    started = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "omop_gram", *command], cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{command[0]} failed")
    seconds = {"seconds": time.perf_counter() - started, "cpu_seconds": usage.ru_utime + usage.ru_stime}
    return {name: round(value, 2) for name, value in (seconds | {"peak_gb": usage.ru_maxrss * 1024 / 1e9}).items()}
