"""Prediction on the public data, cross-validated by person. Intervals resample people, the same for every model."""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

import omop_gram
from benchmarks import SHARED
from omop_gram.gram.settings import MODELS, PAPER_MODELS, PRESETS, named
from omop_gram.job.hierarchy import ensure_hierarchy
from omop_gram.stages.prediction.predict_next import next_visit_study
from omop_gram.study.data import splits
from omop_gram.study.definition import Cohorts, Design, Reporting, Study, Training
from omop_gram.study.evaluation.comparison import over_seeds, share_of
from omop_gram.study.evaluation.metrics import Scored, evaluate, resamples
from omop_gram.study.experiment import Experiment
from omop_gram.study.models.baselines import BASELINES
from omop_gram.study.models.risk_model import Sample, train_risk_model
from omop_gram.warehouse.studies.reading import read_source

DATA = SHARED / "data" / "omop"
FOLDS = 5
DRAWS = 10  # of a tenth of each fold's training people


def main(arguments: list[str]) -> None:
    # Sequences come first, before any cache is warm.
    cases = {
        "sequences": sequences,
        "files": files,
        "default": default,
        "tenth": tenth,
        "next": next_visit,
        "survival": survival,
    }
    parser = argparse.ArgumentParser(prog="python -m benchmarks prediction", description=__doc__)
    parser.add_argument("--case", choices=cases, action="append", help="by default, all")
    parser.add_argument("--seeds", type=int, default=3, help="of the next-visit and survival models")
    parser.add_argument("--data", action="append", help="for the next visit; by default, both sets")
    parser.add_argument("--preset", choices=PRESETS, default="default", help="of the next-visit models")
    parser.add_argument("--method", choices=MODELS, action="append", default=[], help="likewise; by default, all")
    chosen = parser.parse_args(arguments)
    for name in chosen.case or cases:
        for figures in cases[name](chosen):
            print(json.dumps({"case": name, **figures}), flush=True)


def default(_: argparse.Namespace) -> Iterator[dict]:
    """The default model and the baselines, each person scored by the fold that left them out."""
    sample = _diabetes()
    risks = {name: np.empty(len(sample.labels)) for name in ("default", *BASELINES)}
    for training, test in _folds(sample):
        known, unknown = sample.take(training), sample.take(test).histories
        risks["default"][test] = train_risk_model(known, named(), seed=0)[0].risks(unknown)
        for name, baseline in BASELINES.items():
            risks[name][test] = baseline(known, unknown, 0)
    for people, chosen in _groups(sample).items():
        its_risks, metrics = (
            {name: each[chosen] for name, each in risks.items()},
            ("auroc", "brier", "calibration_slope"),
        )
        table = evaluate(its_risks, sample.labels[chosen], sample.person_ids[chosen], metrics)
        for model, rows in table.groupby("model", sort=False):
            yield {"people": people, "model": model} | {row["metric"]: _rounded(row) for row in rows.to_dict("records")}


def tenth(_: argparse.Namespace) -> Iterator[dict]:
    """The paper's models on codes only, with the default CCS and with all its levels, as in the paper."""
    for ccs, files in {"default": [], "AHRQ": list((SHARED / "data" / "ahrq").glob("*multi*"))}.items():
        yield from ({"ccs": ccs} | figures for figures in _on_a_tenth(_diabetes(*files)))


def _on_a_tenth(sample: Sample) -> Iterator[dict]:
    """An AUROC is the mean over the folds and the draws."""
    aurocs: dict[tuple[str, str], list] = defaultdict(list)
    for training, test in _folds(sample):
        unknown = sample.take(test)
        parts = [sample.take(training[share_of(sample.person_ids[training], 0.1, seed)]) for seed in range(DRAWS)]
        for name in PAPER_MODELS:
            models = (train_risk_model(part, named(name), seed)[0] for seed, part in enumerate(parts))
            risks = [model.risks(unknown.histories) for model in models]
            for people, chosen in _groups(unknown).items():
                draws = list(resamples(unknown.person_ids[chosen], unknown.labels[chosen]))
                scored = [Scored(each[chosen], unknown.labels[chosen]) for each in risks]
                aurocs[people, name].append([[each.auroc(counts) for counts in draws] for each in scored])
    by_seed = {key: np.mean(found, 0) for key, found in aurocs.items()}
    for (people, name), values in by_seed.items():
        figures = {"auroc": values, "lead_over_rnn": values - by_seed[people, "rnn"]}
        yield {"people": people, "model": name} | {key: _rounded(over_seeds(each)) for key, each in figures.items()}


def next_visit(chosen: argparse.Namespace) -> Iterator[dict]:
    """`compare --task next`. The paper's gain is on the second-rarest fifth of the labels."""
    for data in chosen.data or ("diabetes130", "synpuf_inpatient"):
        with _loaded(data) as warehouse:
            options = {"seeds": chosen.seeds, "preset": chosen.preset, "methods": chosen.method}
            table = omop_gram.compare(warehouse, task="next", **options).table
        shown = table[table.metric.str.startswith("accuracy@20") | (table.metric == "pooled_accuracy@20")]
        for model, rows in shown.groupby("model", sort=False):
            figures = {f"{row['metric']} {row['label_group']}": _rounded(row) for row in rows.to_dict("records")}
            yield {"data": data, "model": model} | figures


def survival(chosen: argparse.Namespace) -> Iterator[dict]:
    """Ten-year risks on `nhanes`, which follows half of its people for less, beside the Aalen-Johansen incidence."""
    tables = ("person", "death", "cohort", "observation_period", "visit_occurrence", "condition_occurrence")
    with omop_gram.connect("duckdb:///:memory:") as warehouse:
        omop_gram.load(warehouse, *(DATA / "nhanes" / f"{table}.csv.gz" for table in tables))
        for name, outcome in {"death": 2, "cardiac_death": 3}.items():
            for seed in range(chosen.seeds):
                study = Study(name, Cohorts(1, outcome), Design(3650), Training(seed=seed), Reporting(explain=False))
                result = omop_gram.predict(warehouse, study)
                rows = result.metrics.query("model == 'default' and subgroup == 'all'").set_index("metric")
                figures = {metric: _rounded(rows.loc[metric]) for metric in ("expected", "observed", "auroc")}
                yield {"outcome": name, "seed": seed, "tested_on": result.tested_on} | figures


def sequences(_: argparse.Namespace) -> Iterator[dict]:
    """From files to the arrays that a model reads, with the hierarchy. Imports are not counted."""
    started = time.process_time()
    with _loaded("synpuf_inpatient") as warehouse:
        visits = len(next_visit_study(warehouse, "ccs", 0).sequences.visits)
    yield {"data": "synpuf_inpatient", "visits": visits, "cpu_seconds": round(time.process_time() - started, 2)}


def files(_: argparse.Namespace) -> Iterator[dict]:
    """From files to stored risks with the two commands that a user runs, start-up included."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    with tempfile.TemporaryDirectory() as folder:
        for command in (["load", str(DATA / "diabetes130")], ["predict-hf", "--target-cohort=1", "--outcome-cohort=2"]):
            subprocess.run([sys.executable, "-m", "omop_gram", *command], cwd=folder, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    yield {"data": "diabetes130", "cpu_seconds": round(seconds, 1)}


@contextmanager
def _loaded(data: str) -> Iterator[omop_gram.Warehouse]:
    with omop_gram.connect("duckdb:///:memory:") as warehouse:
        omop_gram.load(warehouse, DATA / data)
        yield warehouse


def _diabetes(*ahrq: Path) -> Sample:
    with _loaded("diabetes130") as warehouse:
        omop_gram.build_ccs(warehouse, *ahrq)
        study = Experiment(
            read_source(warehouse, ensure_hierarchy(warehouse), Study(cohorts=Cohorts(target=1, outcome=2))),
            Design(),
            seed=0,
        )
    return study.sample(study.cohort.entries)


def _folds(sample: Sample) -> list[splits.Fold]:
    return splits.folds(sample.person_ids, FOLDS, seed=100)  # Not the seed of the folds within training.


def _groups(sample: Sample) -> dict[str, np.ndarray]:
    """Try new designs on the first half only, so that the second can show whether a gain is real."""
    is_second = splits.draws(sample.person_ids, 100, purpose=5) >= 0.5
    return {"all": np.ones_like(is_second), "second half": is_second}


def _rounded(figure: dict[str, Any]) -> list[float]:
    return [round(figure[name], 4) for name in ("value", "low", "high")]
