"""Scores or retrains one study of the scheduled job, unless that would repeat its last run."""

from omop_gram.errors import InputError
from omop_gram.job import inputs
from omop_gram.job.hierarchy import ensure_hierarchy
from omop_gram.job.inputs import DONE, UNCHANGED
from omop_gram.job.studies import ScheduledStudy
from omop_gram.stages.prediction.predict import command_of, predict
from omop_gram.study.models.saved_model import holds_model, load_model
from omop_gram.warehouse import Warehouse
from omop_gram.warehouse.results import freshness
from omop_gram.warehouse.results.tables.prediction import HF_PREDICTION, of_study
from omop_gram.warehouse.studies.latest import last_predictions
from omop_gram.warehouse.studies.register import with_known_outcome


def score(warehouse: Warehouse, scheduled: ScheduledStudy) -> str:
    results, folder, name = warehouse.results, scheduled.folder, scheduled.study.name
    if not holds_model(folder):
        raise InputError(f"There is no model in {folder} to score with. Train one with `omop-gram run --retrain`.")
    current, command = load_model(folder), command_of(name)
    study = with_known_outcome(results, scheduled.study, current)
    ancestors = ensure_hierarchy(warehouse, current.origin.hierarchy)
    scoring = inputs.of_scoring(warehouse, ancestors, study, scheduled.scoring_options)
    is_by_current = set(last_predictions(results, name).model_id) == {current.id}
    if is_by_current and inputs.stands(warehouse, command, scoring, of_study(HF_PREDICTION, name)):
        return UNCHANGED
    with inputs.recorded_apart(warehouse, {command: scoring}):
        predict(warehouse, name, model=folder, **scheduled.scoring_options)
    return DONE


def retrain(warehouse: Warehouse, scheduled: ScheduledStudy) -> str:
    study, folder = with_known_outcome(warehouse.results, scheduled.study, None), scheduled.folder
    ancestors = ensure_hierarchy(warehouse, study.training.hierarchy)
    scoring = inputs.of_scoring(warehouse, ancestors, study, scheduled.scoring_options)
    stage, training = f"training {study.name}", inputs.of_training(scoring, study, folder)
    is_usable = holds_model(folder) and not load_model(folder).origin.is_biased
    if is_usable and freshness.is_fresh(warehouse.results, stage, training):
        return score(warehouse, scheduled)
    checkpoints = study.training.checkpoints or folder.with_name(f"{folder.name}.checkpoints")
    saving = {"model": None, "save_model": folder, "keep_better": True, "checkpoints": checkpoints}
    with inputs.recorded_apart(warehouse, {stage: training, command_of(study.name): scoring}):
        predicted = predict(warehouse, study.name, **{**scheduled.options, **saving})
    return "retrained" if predicted.replaced else "retrained; the current model tested better and stays"
