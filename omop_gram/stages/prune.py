"""Deletes old runs' predictions, drift findings and records."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from omop_gram.errors import InputError
from omop_gram.warehouse import ResultTable, Warehouse
from omop_gram.warehouse.results.tables.job import DRIFT
from omop_gram.warehouse.results.tables.prediction import HF_MODEL, HF_PREDICTION, of_study
from omop_gram.warehouse.results.tables.runs import RUN
from omop_gram.warehouse.studies.register import study_names

# The records of other commands say how the warehouse, the ledger or the current results came about.
_ROUTINE = ["run", "report", "prune", "extract", "build-ccs"]


@dataclass(frozen=True)
class Pruned:
    runs: pd.DataFrame

    def summary(self) -> dict[str, Any]:
        return {"runs_pruned": len(self.runs)}


def prune(warehouse: Warehouse, keep_runs: int) -> Pruned:
    """Deletes old predictions, drift and records of runs. The ledger and the records of training and validation stay.

    Args:
        keep_runs: How many runs of each command stay, and so how many runs' predictions of each study.

    Example:
        prune(warehouse, keep_runs=30).runs
    """
    if keep_runs < 1:
        raise InputError("--keep-runs must be at least 1.")
    results = warehouse.results
    with results.run("prune") as run:
        runs = results.read(RUN).sort_values("run_id", ascending=False)
        studies = study_names(results)
        predictions = [of_study(HF_PREDICTION, name) for name in studies]
        has_scored = (runs.status == "done") & _wrote(runs, predictions)
        has_trained = _wrote(runs, [of_study(HF_MODEL, name) for name in studies])
        # Each study has a command of its own, so one that is scored nightly does not push out another's runs.
        is_old = runs.groupby([runs.command, runs.status, has_scored]).cumcount() >= keep_runs
        is_routine = runs.command.isin(_ROUTINE) | has_scored & ~has_trained | (runs.status == "failed")
        gone = {table: runs[is_old & has_scored & _wrote(runs, [table])] for table in predictions}
        gone |= {DRIFT: runs[is_old], RUN: runs[is_old & is_routine]}
        for table, its_runs in gone.items():
            if len(its_runs) and results.exists(table):
                run.replace(table, table.schema.empty_table(), run_id=its_runs.run_id.tolist())
    return Pruned(runs[is_old & (has_scored | is_routine)])


def _wrote(runs: pd.DataFrame, tables: Sequence[ResultTable]) -> pd.Series:
    return runs.row_counts.map(lambda counts: any(f'"{table.name}"' in counts for table in tables))
