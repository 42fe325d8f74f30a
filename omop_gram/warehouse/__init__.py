"""Reading OMOP and i2b2, writing back to them, and our results tables."""

from omop_gram.warehouse.connection import Warehouse, connect
from omop_gram.warehouse.results.declaration import Migration, ResultTable, as_frame
from omop_gram.warehouse.results.store import Results, Run

__all__ = ["Migration", "ResultTable", "Results", "Run", "Warehouse", "as_frame", "connect"]
