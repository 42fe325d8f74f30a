"""Looks codes up in the warehouse's own terminology. An i2b2 warehouse may have OMOP's vocabulary tables too."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd
import pyarrow as pa

from omop_gram.warehouse.connection import Warehouse
from omop_gram.warehouse.schemas import columns

VALUES_A_QUERY = 20_000
FIRST_LOCAL_CONCEPT = 2_000_000_000  # By OHDSI's convention.
LOCAL_IDS = range(FIRST_LOCAL_CONCEPT + 1, 2**31)  # Those that we may give, up to the CDM's `integer`.
LOINC_TERM = re.compile(r"(?i)^(?:[^:]*LOINC|LNC?):(\d{1,7}-\d)$")  # A concept code of i2b2's.

_CONCEPT = columns(integer="concept_id", text="vocabulary_id concept_code concept_name")
_BELOW = columns(integer="concept_id ancestor_id")


def look_up(warehouse: Warehouse, template: str, schema: pa.Schema, values: Iterable[Any], **more: Any) -> pd.DataFrame:
    """Runs a template on `values` as literals, since an account that may only SELECT cannot stage them."""
    listed = sorted(set(values))
    parts = [
        warehouse.query(template, schema, values=listed[start : start + VALUES_A_QUERY], **more)
        for start in range(0, len(listed), VALUES_A_QUERY)
    ]
    found = pa.concat_tables([schema.empty_table(), *parts])
    return found.sort_by([(name, "ascending") for name in schema.names]).to_pandas()


def concepts(warehouse: Warehouse, ids: Iterable[int]) -> pd.DataFrame:
    """Indexed by id. Concept 0 stands for none, and is never returned."""
    found = look_up(warehouse, "omop/concept_by_id", _CONCEPT, set(ids) - {0})
    return found.drop_duplicates("concept_id").set_index("concept_id")


def classified(warehouse: Warehouse, ids: Iterable[int], classes: Mapping[int, str]) -> dict[int, str]:
    """`classes`, and for each other concept the class of the first in it that is its ancestor."""
    below = look_up(warehouse, "omop/concept_below", _BELOW, set(ids) - {0, *classes}, ancestors=list(classes))
    inherited = {
        concept_id: name
        for ancestor, name in reversed(list(classes.items()))
        for concept_id in below.concept_id[below.ancestor_id == ancestor].tolist()
    }
    return inherited | dict(classes)


def loinc_in(concept_codes: pd.Series) -> pd.Series:
    return concept_codes.astype(object).str.extract(LOINC_TERM, expand=False)
