"""What the scheduled run found to have drifted, and the figures that it compares with."""

from omop_gram.warehouse.results.declaration import ResultTable
from omop_gram.warehouse.schemas import columns

DRIFT = ResultTable("drift", columns(integer="run_id", text="kind source code unit detail"))
DRIFT_BASELINE = ResultTable(
    "drift_baseline",
    columns(text="subject source code unit", integer="n n_aside", number="mean sd p25 p50 p75"),
)
SOURCE_SIZE = ResultTable("source_size", columns(text="source", integer="n_rows"))
