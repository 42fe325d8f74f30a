"""The results tables that extraction and the hierarchy fill, and that later stages read."""

import pyarrow as pa

from omop_gram.warehouse.results.declaration import Migration, ResultTable
from omop_gram.warehouse.schemas import columns

PERCENTILES = (10, 20, 25, 30, 40, 50, 60, 70, 75, 80, 90)
PERCENTILE_COLUMNS = [f"p{percent}" for percent in PERCENTILES]

LAB_AGGREGATE = ResultTable(
    "lab_aggregate",
    columns(
        text="source code unit name specimen loinc",
        integer="concept_id n_rows n_results n_patients n_visits n_censored n_text n_sentinels n_outliers "
        "n_day n_night n_below n_above n_unmapped",
        number="range_low range_high mean sd minimum maximum " + " ".join(PERCENTILE_COLUMNS),
        numbers="quantiles",
        integers="bins bin_counts concept_ids concept_counts",
    ),
    migrations=(Migration(added={"n_unmapped": None, "concept_ids": None, "concept_counts": None}),),
)
LAB_DICTIONARY = ResultTable("lab_dictionary", columns(text="code name specimen"))
LAB_PANEL = ResultTable(
    "lab_panel",
    columns(text="source code unit other_source other_code other_unit", integer="n_together", number="share"),
)
VISIT_CODE = ResultTable(
    "visit_code",
    pa.schema(
        [
            *columns(integer="person_id visit_id", date="visit_date", text="visit_type vocabulary_id code"),
            *columns(date="onset_date known_date"),
        ]
    ),
)
PATIENT = ResultTable("patient", columns(integer="person_id birth_year", text="sex", date="death_date"))
PATIENT_PERIOD = ResultTable("patient_period", columns(integer="person_id", date="start_date end_date"))
ROW_COUNT = ResultTable("row_count", columns(text="part source_table reason", flag="kept", integer="n_rows"))
CODE_ANCESTOR = ResultTable(
    "code_ancestor", columns(text="vocabulary_id code ancestor ancestor_name kind", integer="distance")
)
CODE_COVERAGE = ResultTable("code_coverage", columns(text="vocabulary_id placement", integer="year n_codes n_rows"))
CCS_SOURCE = ResultTable("ccs_source", columns(text="vocabulary_id code category category_name levels level_names"))
