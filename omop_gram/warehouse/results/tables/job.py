"""What the scheduled run found to have drifted, and the figures that it compares with."""

from omop_gram.warehouse.results.declaration import Migration, ResultTable
from omop_gram.warehouse.schemas import columns

_BY_STUDY = (Migration(added={"study": ""}),)  # Empty for labs and CCS.

DRIFT = ResultTable("drift", columns(integer="run_id", text="kind source code unit detail study"), _BY_STUDY)
DRIFT_BASELINE = ResultTable(
    "drift_baseline",
    columns(text="subject source code unit study", integer="n n_aside", number="mean sd p25 p50 p75"),
    _BY_STUDY,
)
SOURCE_SIZE = ResultTable("source_size", columns(text="source", integer="n_rows"))
