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
from omop_gram.warehouse import Warehouse
from omop_gram.warehouse.extract.local_codes import local_codes
from omop_gram.warehouse.results.run_record import now
from omop_gram.warehouse.results.tables import prediction as model
from omop_gram.warehouse.results.tables.extraction import CODE_COVERAGE, LAB_AGGREGATE
from omop_gram.warehouse.results.tables.job import DRIFT
from omop_gram.warehouse.results.tables.mapping import LAB_CANDIDATE
from omop_gram.warehouse.results.tables.runs import RUN

DEFAULT_FILE = Path("omop-gram-report.html")


@dataclass(frozen=True)
class Reported:
    path: Path
    tables: Overview  # As stored: small cells are hidden only on the page.

    def summary(self) -> dict[str, Any]:
        return {"report": self.path}


def write_report(warehouse: Warehouse, out: str | Path | None = None, *, drift: pd.DataFrame | None = None) -> Reported:
    """Brings extraction up to date, but neither ranks nor trains. `drift` is by default the last scheduled run's."""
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
            card=results.read(model.HF_MODEL),
            attrition=results.read(model.HF_ATTRITION),
            metrics=results.read(model.HF_METRIC),
            curves=results.read(model.HF_CURVE),
            learning=results.read(model.HF_LEARNING_CURVE),
            embedding=results.read(model.CODE_EMBEDDING),
            attention=results.read(model.CODE_ATTENTION),
            risks=last_predictions(warehouse).risk,
            comparison=results.read(model.MODEL_COMPARISON),
        )
        with step("Drawing the report"):
            write_overview(overview, path)
    return Reported(path, overview)


def last_predictions(warehouse: Warehouse) -> pd.DataFrame:
    scored = warehouse.results.read(model.HF_ATTRITION, population="scored")
    return warehouse.results.read(model.HF_PREDICTION, run_id=set(scored.run_id.tolist()))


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
