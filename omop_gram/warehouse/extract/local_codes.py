"""What lab mapping starts from: the local codes, the decisions about them, and a ranker."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from omop_gram.errors import InputError
from omop_gram.labs.catalogue import Catalogue, read_loinc_table
from omop_gram.labs.codes import KEY, read_codes
from omop_gram.labs.ranking.fitted import Fitted
from omop_gram.labs.ranking.knowledge import Knowledge, index_names
from omop_gram.labs.ranking.ranker import Ranker
from omop_gram.labs.reference import read_reference
from omop_gram.progress import step
from omop_gram.warehouse.connection import Warehouse
from omop_gram.warehouse.extract.loinc import read_ontology, read_vocabulary
from omop_gram.warehouse.extract.stored_concepts import Shortfall, shortfalls
from omop_gram.warehouse.results.tables.extraction import LAB_AGGREGATE
from omop_gram.warehouse.writeback import ledger

log = logging.getLogger(__name__)

type File = str | Path


def local_codes(warehouse: Warehouse, codes: File | None, decisions: pd.DataFrame | None = None) -> pd.DataFrame:
    """The file's or the warehouse's codes, with what has been decided about them: `is_mapped` or `is_dismissed`.

    A code with a `Shortfall`, or whose approval is on hold, is not mapped until a decision about it is applied.
    The caller brings `lab_aggregate` up to date first.
    """
    if codes:
        table = read_codes(codes, warehouse.settings.encoding).assign(concept_id=0, **Shortfall()._asdict())
    else:
        table = warehouse.results.read(LAB_AGGREGATE).sort_values(KEY, ignore_index=True)
        table = table.join(shortfalls(warehouse, table))
    decisions = ledger.decisions(warehouse) if decisions is None else decisions
    # A decision about one unit goes before one about every unit.
    decided = decided_rows(table, decisions[decisions.decision != "rejected"]).drop_duplicates("row").set_index("row")
    decided = decided.reindex(table.index)
    approved, held = decided.decision == "approved", decided.decision == "review"
    table["loinc"] = table.loinc.astype(object).fillna("").mask(approved, decided.loinc).mask(held, "")
    is_mapped = approved | (has_concept(table) & (table.shortfall == "") & ~held)
    return table.assign(is_mapped=is_mapped.astype(bool), is_dismissed=(decided.decision == "no_match") & ~is_mapped)


def has_concept(codes: pd.DataFrame) -> pd.Series:
    return (codes.loinc != "") | (codes.concept_id.fillna(0) != 0)


def make_ranker(
    warehouse: Warehouse, codes: pd.DataFrame, loinc: File | None, reference: File | Sequence[File], fitted: File | None
) -> Ranker:
    weights = Fitted.read(fitted)
    references = [weights.reference, *(read_reference(path, warehouse.settings.encoding) for path in listed(reference))]
    with step("Indexing LOINC"):
        vocabulary = read_vocabulary(warehouse)
        if loinc:
            vocabulary = vocabulary.completed_by(read_loinc_table(loinc, warehouse.settings.encoding))
        elif vocabulary.concepts.empty:
            vocabulary = read_ontology(warehouse)
        if vocabulary.concepts.empty:
            raise InputError(
                f"{warehouse.db.location} holds no LOINC codes to map to. Load an Athena vocabulary with "
                "`omop-gram load`, check --vocabulary-schema, or give LOINC's own table with --loinc Loinc.csv."
            )
        catalogue = Catalogue(vocabulary)
        knowledge = Knowledge(index_names(catalogue, weights.popularity), references, weights.popularity)
    if n := int(((codes.loinc != "") & (catalogue.find(codes.loinc) < 0)).sum()):
        log.warning("%d codes are mapped to a LOINC code that is not valid here. They teach the ranker nothing.", n)
    return Ranker(knowledge, weights, codes)


def listed(paths: File | Sequence[File]) -> list[File]:
    return [paths] if isinstance(paths, str | Path) else list(paths)


def decided_rows(codes: pd.DataFrame, decisions: pd.DataFrame) -> pd.DataFrame:
    """The decisions that apply to each row, those for its own unit first."""
    keys = codes[KEY].astype(str).assign(row=np.arange(len(codes)))
    every_unit = decisions.unit.isna()
    own = keys.merge(decisions[~every_unit].astype({"unit": str}))
    return pd.concat([own, keys.merge(decisions[every_unit].drop(columns="unit"))])
