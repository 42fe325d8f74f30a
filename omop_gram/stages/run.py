"""The scheduled job: every stage whose input has changed, then drift and the report."""

import logging
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

import omop_gram
from omop_gram.errors import InputError
from omop_gram.files.protection import refuse_overwriting
from omop_gram.job import drift, source_sizes
from omop_gram.job import inputs as run_inputs
from omop_gram.job.extraction import available_parts, ensure_labs, ensure_panels, store_dictionary
from omop_gram.job.hierarchy import NoHierarchyError, refresh_hierarchy
from omop_gram.settings import RUN_STAGES, refuse_unknown
from omop_gram.stages.write_report import DEFAULT_FILE, last_predictions
from omop_gram.study.models.saved_model import holds_model, load_model
from omop_gram.warehouse import ResultTable, Warehouse
from omop_gram.warehouse.results import freshness
from omop_gram.warehouse.results.tables.extraction import CODE_COVERAGE, LAB_AGGREGATE
from omop_gram.warehouse.results.tables.job import DRIFT, DRIFT_BASELINE
from omop_gram.warehouse.results.tables.mapping import LAB_CANDIDATE
from omop_gram.warehouse.results.tables.prediction import HF_PREDICTION
from omop_gram.warehouse.results.tables.runs import RUN

log = logging.getLogger(__name__)

DONE, UNCHANGED = "done", "unchanged"
Options = Mapping[str, Any]
_LAB_OUTPUTS = ("candidates", "review", "page")
_SOURCES = {
    "replay": ["terminology"],
    "extract": ["terminology", "labs", "visits"],
    "map-labs": ["terminology", "labs"],
    "predict-hf": ["terminology", "visits"],
    "report": ["terminology", "labs", "visits"],
}


@dataclass(frozen=True)
class Ran:
    run_id: int
    stages: pd.DataFrame
    drift: pd.DataFrame

    def summary(self) -> dict[str, Any]:
        return {"run_id": self.run_id, "stages": self.stages, "drift": self.drift}


def run(
    warehouse: Warehouse,
    *,
    stages: Sequence[str] = (),
    model: str | Path | None = None,
    retrain: bool = False,
    keep_runs: int | None = None,
    accept_shrinkage: bool = False,
    extract: Mapping[str, Any] = {},
    map_labs: Mapping[str, Any] = {},
    predict_hf: Mapping[str, Any] = {},
    report: Mapping[str, Any] = {},
) -> Ran:
    """Runs the named `stages`, or all that apply. The last four hold options for the functions of those names.

    If a source has shrunk suspiciously since the last run, it publishes nothing, unless `accept_shrinkage`.
    """
    refuse_unknown(stages, RUN_STAGES, "the stages of run")
    if retrain and stages and "predict-hf" not in stages:
        raise InputError("--retrain needs predict-hf among the stages.")
    folder = Path(model or predict_hf.get("model") or predict_hf.get("save_model") or "model")
    inputs = [
        extract.get("dictionary"),
        *map(map_labs.get, ("codes", "loinc", "fitted")),
        *map_labs.get("reference", ()),
    ]
    refuse_overwriting([*inputs, folder], [*map(map_labs.get, _LAB_OUTPUTS), report.get("out")])
    results, parts = warehouse.results, available_parts(warehouse)
    wanted = list(stages) or _applicable(parts, can_score=retrain or bool(model) or holds_model(folder))
    steps: dict[str, Callable[[], str]] = {
        "replay": lambda: DONE if omop_gram.replay_mappings(warehouse).changed else UNCHANGED,
        "extract": lambda: _extract(warehouse, parts, extract),
        "map-labs": lambda: _map_labs(warehouse, map_labs, is_named=bool(stages)),
        "predict-hf": lambda: (_retrain if retrain else _score)(warehouse, folder, predict_hf),
    }
    with results.run("run") as job:
        guard = source_sizes.start_guarding(warehouse, accepting=accept_shrinkage)
        # A stage that no longer applies, because its table is gone, has its sources checked too.
        sources = [part for stage in stages or RUN_STAGES for part in _SOURCES[stage]]
        guard.check(sources, _cohort_sizes(warehouse, predict_hf) if "predict-hf" in wanted else {})
        outcomes, unscored = [], None
        try:
            for name in (name for name in steps if name in wanted):
                outcomes.append(_timed(warehouse, name, steps[name]))
        except NoHierarchyError as error:
            unscored = error  # Scoring is the last step, and the drift and report of the labs can do without it.
        guard.keep()
        now = drift.snapshot(results.read(LAB_AGGREGATE), results.read(CODE_COVERAGE), last_predictions(warehouse).risk)
        findings, baseline = drift.compare(results.read(DRIFT_BASELINE), now)
        for kind, count in findings.kind.value_counts().items():
            log.warning("Drift: %s (%d).", kind, count)
        # Both wait for the end of the job, so that one which is killed leaves its findings to the next.
        job.append(DRIFT, findings)
        job.replace(DRIFT_BASELINE, baseline)
        if "report" in wanted:
            outcomes.append(_timed(warehouse, "report", lambda: _report(warehouse, report, findings)))
        if keep_runs:
            omop_gram.prune(warehouse, keep_runs)
        if unscored:
            raise NoHierarchyError(f"Nobody was scored, though the other stages ran. {unscored}")
    return Ran(job.id, pd.DataFrame(outcomes), findings)


def _applicable(parts: Sequence[str], *, can_score: bool) -> list[str]:
    if "visits" in parts and not can_score:
        log.warning("Nobody is scored: there is no model yet. Train one with `omop-gram run --retrain`.")
    applies = {"map-labs": "labs" in parts, "predict-hf": "visits" in parts and can_score}
    return [stage for stage in RUN_STAGES if applies.get(stage, True)]


def _cohort_sizes(warehouse: Warehouse, options: Options) -> dict[str, int]:
    ids = [options[name] for name in ("target_cohort", "outcome_cohort") if options.get(name) is not None]
    return source_sizes.cohort_sizes(warehouse, ids, options.get("cohort_table") or "cohort")


def _timed(warehouse: Warehouse, name: str, step: Callable[[], str]) -> dict[str, object]:
    start = time.perf_counter()
    with warehouse.results.run(name):
        outcome = step()
    log.info("%s: %s", name, outcome)
    return {"stage": name, "outcome": outcome, "seconds": time.perf_counter() - start}


def _extract(warehouse: Warehouse, parts: Sequence[str], options: Options) -> str:
    before = run_inputs.extracted(warehouse)
    refresh_hierarchy(warehouse)  # First, because it can find that the diagnoses have shrunk.
    store_dictionary(warehouse, options.get("dictionary"))
    if "labs" in parts:
        ensure_panels(warehouse)
    return UNCHANGED if run_inputs.extracted(warehouse) == before else DONE


def _map_labs(warehouse: Warehouse, options: Options, *, is_named: bool) -> str:
    if not options.get("codes") and ensure_labs(warehouse)[1].empty:
        return "skipped: there are no lab results"
    vocabulary = run_inputs.vocabulary_of(warehouse)
    if vocabulary.concepts.empty and not options.get("loinc") and not is_named:
        log.warning("No lab code is mapped: the warehouse has no LOINC, and [map-labs] names no `loinc` file.")
        return "skipped: there is no LOINC"
    inputs = run_inputs.of_mapping(warehouse, vocabulary, options)
    is_written = all(Path(options[name]).exists() for name in _LAB_OUTPUTS if options.get(name))
    if is_written and _is_fresh(warehouse, "map-labs", inputs, LAB_CANDIDATE) and _stands(warehouse, "map-labs"):
        return UNCHANGED
    with _apart(warehouse, {"map-labs": inputs}):
        omop_gram.map_labs(warehouse, **options)
    return DONE


def _score(warehouse: Warehouse, folder: Path, options: Options) -> str:
    if not holds_model(folder):
        raise InputError(f"There is no model in {folder} to score with. Train one with `omop-gram run --retrain`.")
    current = load_model(folder)
    inputs = run_inputs.of_scoring(warehouse, current.origin.hierarchy, options)
    is_by_current = set(last_predictions(warehouse).model_id) == {current.id}
    if is_by_current and _is_fresh(warehouse, "predict-hf", inputs, HF_PREDICTION) and _stands(warehouse, "predict-hf"):
        return UNCHANGED
    with _apart(warehouse, {"predict-hf": inputs}):
        omop_gram.predict_hf(warehouse, model=folder, **run_inputs.scoring_options(options))
    return DONE


def _retrain(warehouse: Warehouse, folder: Path, options: Options) -> str:
    scoring = run_inputs.of_scoring(warehouse, options.get("hierarchy", "ccs"), options)
    inputs = freshness.fingerprint(scoring, sorted(options.items()), folder)
    if holds_model(folder) and _is_fresh(warehouse, "training", inputs):
        return _score(warehouse, folder, options)
    checkpoints = options.get("checkpoints") or folder.with_name(f"{folder.name}.checkpoints")
    saving = {"model": None, "save_model": folder, "keep_better": True, "checkpoints": checkpoints}
    with _apart(warehouse, {"training": inputs, "predict-hf": scoring}):
        predicted = omop_gram.predict_hf(warehouse, **{**options, **saving})
    return "retrained" if predicted.replaced else "retrained; the current model tested better and stays"


def _report(warehouse: Warehouse, options: Options, findings: pd.DataFrame) -> str:
    path = Path(options.get("out") or DEFAULT_FILE)
    inputs = freshness.fingerprint(run_inputs.of_report(warehouse), freshness.frame_checksum(findings), path)
    if path.exists() and _is_fresh(warehouse, "report", inputs):
        return UNCHANGED
    with warehouse.results.run("report") as writing:
        omop_gram.write_report(warehouse, path, drift=findings)
        freshness.record(writing, "report", inputs)
    return DONE


@contextmanager
def _apart(warehouse: Warehouse, fingerprints: Mapping[str, str]) -> Iterator[None]:
    """The stage is a run of its own, so its rows belong to a finished run even if the job then fails."""
    with warehouse.results.apart() as along:
        for name, inputs in fingerprints.items():
            freshness.record(along, name, inputs)
        yield


def _is_fresh(warehouse: Warehouse, name: str, inputs: str, *outputs: ResultTable) -> bool:
    return freshness.is_fresh(warehouse.results, name, inputs, *outputs)


def _stands(warehouse: Warehouse, command: str) -> bool:
    """Whether nobody has run the command by hand since the job did, perhaps with other options."""
    last = warehouse.results.read(RUN, command=command, status="done").run_id.max()
    return warehouse.results.read(freshness.STAGE_INPUT, stage=command).run_id.tolist() == [last]
