"""The scheduled job: every stage whose input has changed, then drift and the report."""

import logging
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

import omop_gram
from omop_gram.errors import InputError, OmopGramError, UnreachableError
from omop_gram.files.protection import refuse_overwriting
from omop_gram.job import drift, source_sizes
from omop_gram.job import inputs as run_inputs
from omop_gram.job.extraction import available_parts, ensure_labs, ensure_panels, store_dictionary
from omop_gram.job.hierarchy import refresh_hierarchy
from omop_gram.job.inputs import DONE, UNCHANGED, Options
from omop_gram.job.studies import ScheduledStudy, scheduled, with_models
from omop_gram.settings import RUN_STAGES, refuse_unknown
from omop_gram.stages.prediction import update_risks
from omop_gram.stages.prediction.predict import command_of
from omop_gram.stages.write_report import DEFAULT_FILE
from omop_gram.study.definition import HF
from omop_gram.study.models.saved_model import holds_model
from omop_gram.warehouse import Warehouse
from omop_gram.warehouse.results import freshness
from omop_gram.warehouse.results.tables.extraction import CODE_COVERAGE, LAB_AGGREGATE
from omop_gram.warehouse.results.tables.job import DRIFT, DRIFT_BASELINE
from omop_gram.warehouse.results.tables.mapping import LAB_CANDIDATE
from omop_gram.warehouse.studies.latest import last_predictions
from omop_gram.warehouse.studies.register import study_names

log = logging.getLogger(__name__)

_LAB_OUTPUTS = ("candidates", "review", "page")
_SOURCES = {
    "replay": ["terminology"],
    "extract": ["terminology", "labs", "visits"],
    "map-labs": ["terminology", "labs"],
    "predict-hf": ["terminology", "visits"],
    "predict": ["terminology", "visits"],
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
    studies: Mapping[str, Mapping[str, Any]] = {},
) -> Ran:
    """Runs the named `stages`, or all that apply. A study that fails raises only after the rest has run.

    Args:
        model: The folder of the study hf's model.
        retrain: Trains each study anew. A model that tests worse than the current one is not kept.
        keep_runs: Afterwards, prunes all but this many runs.
        accept_shrinkage: Without it, nothing is published if a source has shrunk suspiciously since the last run.
        extract, map_labs, predict_hf, report: Options for the functions of those names.
        studies: The options of `predict` for each study, by its name. Beside them, hf takes part if it has a model.

    Example:
        run(warehouse, retrain=True, studies={"hf": {}, "stroke": {"outcome_cohort": 2}}).stages
    """
    refuse_unknown(stages, RUN_STAGES, "the stages of run")
    if retrain and stages and not {"predict", "predict-hf"} & set(stages):
        raise InputError("--retrain needs predict or predict-hf among the stages.")
    hf, *others = scheduled(studies, predict_hf, model)
    inputs = [
        extract.get("dictionary"),
        *map(map_labs.get, ("codes", "loinc", "fitted")),
        *map_labs.get("reference", ()),
        *(path for each in (hf, *others) for path in (each.folder, each.study.reporting.baseline_score)),
    ]
    refuse_overwriting(inputs, [*map(map_labs.get, _LAB_OUTPUTS), report.get("out")])
    results, parts = warehouse.results, available_parts(warehouse)
    wanted = list(stages) or _applicable(parts)
    has_hf = HF in studies or not others or model or holds_model(hf.folder)
    chosen = [hf] if "predict-hf" in wanted or ("predict" in wanted and has_hf) else []
    chosen += others if "predict" in wanted else []
    if not stages and not retrain:
        chosen = with_models(chosen)
    steps: dict[str, Callable[[], str]] = {
        "replay": lambda: DONE if omop_gram.replay_mappings(warehouse).changed else UNCHANGED,
        "extract": lambda: _extract(warehouse, parts, extract),
        "map-labs": lambda: _map_labs(warehouse, map_labs, is_named=bool(stages)),
    }
    with results.run("run") as job:
        guard = source_sizes.start_guarding(warehouse, accepting=accept_shrinkage)
        # A stage that no longer applies, because its table is gone, has its sources checked too.
        sources = [part for stage in stages or RUN_STAGES for part in _SOURCES[stage]]
        guard.check(sources, {name: size for each in chosen for name, size in each.cohort_sizes(warehouse).items()})
        outcomes = [_timed(warehouse, name, step) for name, step in steps.items() if name in wanted]
        predicted, failures = _predict(warehouse, chosen, retrain=retrain)
        outcomes += predicted
        guard.keep()
        findings, baseline = _drift(warehouse)
        # Both wait for the end of the job, so that one which fails or is killed leaves its findings to the next.
        job.append(DRIFT, findings)
        job.replace(DRIFT_BASELINE, baseline)
        if "report" in wanted:
            outcomes.append(_timed(warehouse, "report", lambda: _report(warehouse, report, findings)))
        if keep_runs:
            omop_gram.prune(warehouse, keep_runs)
        if failures:
            raise _as_one(failures)
    return Ran(job.id, pd.DataFrame(outcomes), findings)


def _applicable(parts: Sequence[str]) -> list[str]:
    applies = {"map-labs": "labs" in parts, "predict-hf": False, "predict": "visits" in parts}  # hf is a study too.
    return [stage for stage in RUN_STAGES if applies.get(stage, True)]


def _predict(
    warehouse: Warehouse, studies: Sequence[ScheduledStudy], *, retrain: bool
) -> tuple[list[dict[str, object]], dict[str, Exception]]:
    """The outcomes, and the failures by study. Only a lost or half-loaded warehouse stops the other studies."""
    outcomes, failures = [], {}
    update = update_risks.retrain if retrain else update_risks.score
    for each in studies:
        stage = command_of(each.study.name)
        try:
            outcomes.append(_timed(warehouse, stage, partial(update, warehouse, each)))
        except UnreachableError, source_sizes.ShrunkError:
            raise
        except Exception as error:
            # A library's message may quote a patient's row.
            log.warning("%s failed: %s", stage, error if isinstance(error, OmopGramError) else type(error).__name__)
            failures[each.study.name] = error
    return outcomes, failures


def _as_one(failures: Mapping[str, Exception]) -> Exception:
    """A fault of ours comes first and as it is, with its traceback."""
    if faults := [error for error in failures.values() if not isinstance(error, OmopGramError)]:
        return faults[0]
    kind = InputError if all(isinstance(error, InputError) for error in failures.values()) else OmopGramError
    causes = (f"Nobody was scored in the study {name}. {error}" for name, error in failures.items())
    return kind("\n".join([*causes, "The other stages ran."]))


def _drift(warehouse: Warehouse) -> tuple[pd.DataFrame, pd.DataFrame]:
    results = warehouse.results
    risks = {name: last_predictions(results, name).risk for name in study_names(results)}
    now = drift.snapshot(results.read(LAB_AGGREGATE), results.read(CODE_COVERAGE), risks)
    findings, baseline = drift.compare(results.read(DRIFT_BASELINE), now)
    for (kind, study), count in findings.value_counts(["kind", "study"]).items():
        log.warning("Drift: %s%s (%d).", kind, study and f" in the study {study}", count)
    return findings, baseline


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
    if not options.get("codes"):
        ensure_panels(warehouse)
    inputs = run_inputs.of_mapping(warehouse, vocabulary, options)
    is_written = all(Path(options[name]).exists() for name in _LAB_OUTPUTS if options.get(name))
    if is_written and run_inputs.stands(warehouse, "map-labs", inputs, LAB_CANDIDATE):
        return UNCHANGED
    with run_inputs.recorded_apart(warehouse, {"map-labs": inputs}):
        omop_gram.map_labs(warehouse, **options)
    return DONE


def _report(warehouse: Warehouse, options: Options, findings: pd.DataFrame) -> str:
    path = Path(options.get("out") or DEFAULT_FILE)
    inputs = freshness.fingerprint(run_inputs.of_report(warehouse), freshness.frame_checksum(findings), path)
    if path.exists() and freshness.is_fresh(warehouse.results, "report", inputs):
        return UNCHANGED
    with warehouse.results.run("report") as writing:
        omop_gram.write_report(warehouse, path, drift=findings)
        freshness.record(writing, "report", inputs)
    return DONE
