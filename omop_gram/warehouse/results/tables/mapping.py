"""The tables of lab mapping: proposals, and the ledger of decisions."""

import pyarrow as pa

from omop_gram.labs.review.decisions import AUTHOR
from omop_gram.labs.values import DECILES
from omop_gram.warehouse.results.declaration import Migration, ResultTable
from omop_gram.warehouse.schemas import columns

LAB_CANDIDATE = ResultTable(
    "lab_candidate",
    pa.schema(
        [
            *columns(integer="run_id", text="source code unit ucum"),
            *columns(integer="rank", text="loinc"),
            *columns(integer="concept_id", text="concept_name", number="probability family_probability"),
            *columns(text="status evidence", number=" ".join(f"reference_{name}" for name in DECILES)),
        ]
    ),
)

# The ledger
MAPPING_STEP = ResultTable(
    "mapping_step", columns(integer="step run_id undoes", text="action file", flag="backfill", moment="recorded_at")
)
MAPPING_DECISION = ResultTable(
    "mapping_decision",
    columns(
        integer="position step file_row concept_id key_version",
        text="source code unit decision loinc name target_name decided_by evidence comment units_in_use "
        "vocabulary_version source_vocabulary_id",
        flag="may_replace",
        moment="decided_at recorded_at",
    ),
    migrations=(Migration(added={"key_version": 1, "may_replace": False, "source_vocabulary_id": AUTHOR}),),
)
LOCAL_CONCEPT = ResultTable("mapping_local_concept", columns(integer="position concept_id", text="source code unit"))
SITE_CONCEPT = ResultTable("mapping_site_concept", columns(integer="position", text="source code unit concept_code"))
BACKFILLED = ResultTable(
    "mapping_backfilled_row", columns(integer="step measurement_id concept_id source_concept_id", text="code unit")
)
LAB_MAPPING = ResultTable("lab_mapping", columns(text="source code unit loinc", integer="concept_id source_concept_id"))
VIEW_RECORD = ResultTable("mapping_view", columns(text="fingerprint"))
