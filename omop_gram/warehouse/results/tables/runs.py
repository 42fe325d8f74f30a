"""The tables that keep track of runs, and of the other tables."""

import pyarrow as pa

from omop_gram.warehouse.results.declaration import ResultTable
from omop_gram.warehouse.schemas import columns

RUN = ResultTable(
    "run",
    pa.schema(
        [
            *columns(integer="run_id", text="command status", moment="started_at finished_at"),
            *columns(text="error settings versions row_counts timings"),
        ]
    ),
)
TABLE_FORMAT = ResultTable("table_format", columns(text="table_name", integer="format_version"))
CDM_BINDING = ResultTable("cdm_binding", columns(text="cdm_schema cdm_database"))
STAGE_INPUT = ResultTable("stage_input", columns(text="stage fingerprint", integer="run_id"))
