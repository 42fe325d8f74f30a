from types import SimpleNamespace

import pytest

import omop_gram
from omop_gram.warehouse import ResultTable
from omop_gram.warehouse.results.tables import prediction as prediction_tables
from tests.study.hospitals import omop, opened


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """One run of `predict_hf` on a generated hospital: its `result`, the saved `model` and the stored `tables`."""
    folder = tmp_path_factory.mktemp("trained")
    dsn = f"duckdb:///{folder / 'warehouse.duckdb'}"
    with opened(omop(2500), dsn) as warehouse:
        options = {"members": 3, "max_epochs": 4, "high_risk_cohort": 77, "threshold": 0.05}
        result = omop_gram.predict_hf(warehouse, save_model=folder / "model", **options)
        declared = [each for each in vars(prediction_tables).values() if isinstance(each, ResultTable)]
        tables = {table.name: warehouse.results.read(table) for table in declared}
    return SimpleNamespace(result=result, model=folder / "model", tables=tables, dsn=dsn)
