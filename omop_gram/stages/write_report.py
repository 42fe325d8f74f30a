"""Writes the HTML report from the results tables."""

from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd

from omop_gram import demo
from omop_gram.files.protection import refuse_overwriting
from omop_gram.job.extraction import available_parts, ensure_labs
from omop_gram.job.hierarchy import refresh_hierarchy
from omop_gram.progress import step
from omop_gram.report.overview_page import Overview, write_overview
from omop_gram.report.study_section import StudyTables
from omop_gram.study.definition import HF
from omop_gram.warehouse import Results, ResultTable, Warehouse
from omop_gram.warehouse.extract.local_codes import local_codes
from omop_gram.warehouse.results.run_record import now
from omop_gram.warehouse.results.tables import prediction as model
from omop_gram.warehouse.results.tables.extraction import CODE_COVERAGE, LAB_AGGREGATE
from omop_gram.warehouse.results.tables.job import DRIFT
from omop_gram.warehouse.results.tables.mapping import LAB_CANDIDATE
from omop_gram.warehouse.results.tables.runs import RUN
from omop_gram.warehouse.studies.latest import at_main_horizon, last_predictions
from omop_gram.warehouse.studies.register import study_names

DEFAULT_FILE = Path("omop-gram-report.html")


@dataclass(frozen=True)
class Reported:
    path: Path
    tables: Overview  # As stored: small cells are hidden only on the page.

    def summary(self) -> dict[str, Any]:
        return {"report": self.path}


def write_report(warehouse: Warehouse, out: str | Path | None = None, *, drift: pd.DataFrame | None = None) -> Reported:
    """Writes one self-contained HTML page. It brings extraction up to date, but neither ranks nor trains.

    Args:
        out: The file; by default omop-gram-report.html.
        drift: The findings to show; by default the last scheduled run's.

    Example:
        write_report(warehouse, "report.html").path
    """
    results, path = warehouse.results, Path(out or DEFAULT_FILE).resolve()
    refuse_overwriting([], [path])
    with results.run("report"):
        refresh_hierarchy(warehouse)
        overview = Overview(
            facts={
                "layout": warehouse.layout.title,
                "written_at": f"{now():%Y-%m-%d %H:%M}",
                "version": version("omop-gram"),
                "is_synthetic": warehouse.source_name().startswith(demo.NAME),
            },
            labs=_labs(warehouse)
            if "labs" in available_parts(warehouse)
            else LAB_AGGREGATE.schema.empty_table().to_pandas(),
            coverage=results.read(CODE_COVERAGE),
            drift=_last_drift(warehouse) if drift is None else drift,
            studies={name: read_study(results, name) for name in sorted(study_names(results), key=lambda it: it != HF)},
            comparison=results.read(model.MODEL_COMPARISON),
        )
        with step("Drawing the report"):
            write_overview(overview, path)
    return Reported(path, overview)


def read_study(results: Results, name: str) -> StudyTables:
    def read(table: ResultTable) -> pd.DataFrame:
        return results.read(model.of_study(table, name))

    register, card, predictions = (
        results.read(model.STUDY, study=name),
        read(model.HF_MODEL),
        last_predictions(results, name),
    )
    metrics = read(model.HF_METRIC).assign(model_id=next(iter(card.value[card.item == "model_id"]), None))
    main = at_main_horizon(metrics, register)
    return StudyTables(
        register=register,
        finished=results.read(RUN).set_index("run_id").finished_at,
        card=card.sort_values("position"),
        attrition=read(model.HF_ATTRITION),
        participants=read(model.HF_PARTICIPANT),
        metrics=main,
        other_horizons=metrics.drop(main.index),
        backtest=read(model.HF_BACKTEST),
        curves=read(model.HF_CURVE),
        learning=read(model.HF_LEARNING_CURVE),
        embedding=read(model.CODE_EMBEDDING),
        attention=read(model.CODE_ATTENTION),
        risks=predictions[["run_id", "model_id", "horizon_days", "risk"]],
        validation_cards=read(model.HF_VALIDATION_MODEL),
        validation_metrics=at_main_horizon(read(model.HF_VALIDATION_METRIC), register),
    )


def _labs(warehouse: Warehouse) -> pd.DataFrame:
    ensure_labs(warehouse)
    first = warehouse.results.read(LAB_CANDIDATE, rank=1).rename(columns={"loinc": "candidate"})
    first = first[["source", "code", "unit", "candidate", "concept_name", "probability", "status"]]
    labs = local_codes(warehouse, None).merge(first, how="left", on=["source", "code", "unit"])
    status = labs.status.fillna("not ranked yet").mask(labs.is_dismissed, "no_match").mask(labs.is_mapped, "mapped")
    return labs.assign(status=status)


def _last_drift(warehouse: Warehouse) -> pd.DataFrame:
    runs = warehouse.results.read(RUN, command="run", status="done")
    return warehouse.results.read(DRIFT, run_id=max(runs.run_id.tolist(), default=0))
