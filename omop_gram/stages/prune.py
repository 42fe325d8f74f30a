"""Deletes old runs' predictions, drift findings and records."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from omop_gram.errors import InputError
from omop_gram.warehouse import Warehouse
from omop_gram.warehouse.results.tables.job import DRIFT
from omop_gram.warehouse.results.tables.prediction import HF_PREDICTION
from omop_gram.warehouse.results.tables.runs import RUN

# The records of other commands say how the warehouse, the ledger or the current results came about.
_ROUTINE = ["run", "report", "prune", "extract", "build-ccs"]


@dataclass(frozen=True)
class Pruned:
    runs: pd.DataFrame

    def summary(self) -> dict[str, Any]:
        return {"runs_pruned": len(self.runs)}


def prune(warehouse: Warehouse, keep_runs: int) -> Pruned:
    """Keeps the last `keep_runs` of each command, and the predictions of as many runs. The ledger is never pruned."""
    if keep_runs < 1:
        raise InputError("--keep-runs must be at least 1.")
    results = warehouse.results
    with results.run("prune") as run:
        runs = results.read(RUN).sort_values("run_id", ascending=False)
        has_scored = (runs.status == "done") & runs.row_counts.str.contains(f'"{HF_PREDICTION.name}"')
        is_old = runs.groupby([runs.command, runs.status, has_scored]).cumcount() >= keep_runs
        has_trained = runs.row_counts.str.contains('"hf_model"')
        is_routine = runs.command.isin(_ROUTINE) | has_scored & ~has_trained | (runs.status == "failed")
        gone = {HF_PREDICTION: runs[is_old & has_scored], DRIFT: runs[is_old], RUN: runs[is_old & is_routine]}
        for table, its_runs in gone.items():
            if len(its_runs) and results.exists(table):
                run.replace(table, table.schema.empty_table(), run_id=its_runs.run_id.tolist())
    return Pruned(runs[is_old & (has_scored | is_routine)])
