"""Turns either layout's diagnoses into one row per person, visit and code, with the patients beside them."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import NamedTuple

import pandas as pd
import pyarrow as pa

from omop_gram.db import Sql, TableName
from omop_gram.hierarchy import icd
from omop_gram.warehouse import freshness, terminology
from omop_gram.warehouse.connection import Warehouse
from omop_gram.warehouse.diagnosis_terms import read_terms
from omop_gram.warehouse.results import ResultTable
from omop_gram.warehouse.schemas import columns
from omop_gram.warehouse.staged import PATIENT, PATIENT_PERIOD

NEEDS: dict[str, list[tuple[str, ...]]] = {
    "omop": [("condition_occurrence", "person_id"), ("person", "person_id")],
    "i2b2": [("observation_fact", "patient_num", "concept_cd"), ("patient_dimension", "patient_num")],
}

_ROW = columns(
    text="source_table source_value", integer="person_id visit_id source_concept_id concept_id", date="coded_on"
)
_VISIT = columns(integer="visit_id person_id", date="start_date end_date", text="visit_type")
_TERM = columns(text="source_table source_value", integer="source_concept_id concept_id n_rows")
_READ_TERM = ResultTable("term", pa.schema([*_TERM, *columns(text="vocabulary_id code code_if_icd10 reason")]))
_FATE = columns(text="source_table reason vocabulary_id", integer="is_orphan n_rows")


class Visits(NamedTuple):
    """Temporary tables in the results' database."""

    visit_code: TableName
    patient: TableName
    patient_period: TableName
    row_counts: pd.DataFrame


class Diagnoses:
    def __init__(self, warehouse: Warehouse) -> None:
        for needed in NEEDS[warehouse.layout]:
            warehouse.require(*needed)
        self.warehouse = warehouse
        self.visit, self.patient = self._render("visit"), self._render("patient")
        self.periods = warehouse.render("omop/patient_period")
        found = warehouse.query("common/diagnoses/term", _TERM, diagnosis_row=self._render("diagnosis_row"))
        terms = read_terms(warehouse, found.sort_by([(name, "ascending") for name in _TERM.names]).to_pandas())
        # i2b2 keeps every kind of fact in one table: only the prefixes that hold diagnoses are read again.
        prefix = terms.source_value.map(lambda text: terminology.split_prefix(text)[0])
        prefixes = sorted(set(prefix[terms.code.notna()]))
        is_read = prefix.isin(prefixes) | (warehouse.layout == "omop")
        self.terms, self.other_terms = terms[is_read], terms[~is_read]
        self.rows = self._render("diagnosis_row", prefixes=prefixes)

    @cached_property
    def fingerprint(self) -> str:
        read = [(self.rows, _ROW), (self.visit, _VISIT), (self.patient, PATIENT.schema)]
        read.append((self.periods, PATIENT_PERIOD.schema))
        checksums = [freshness.checksum(self.warehouse.db, query, schema.names) for query, schema in read]
        return freshness.fingerprint(checksums, self.terms.to_numpy().tolist())

    @contextmanager
    def staged(self) -> Iterator[Visits]:
        warehouse, db = self.warehouse, self.warehouse.results.db
        with ExitStack() as tables:

            def copied(query: Sql, schema: pa.Schema) -> TableName:
                return tables.enter_context(warehouse.beside_results(query, schema))

            def computed(name: str, **parameters: object) -> TableName:
                return tables.enter_context(db.staged(db.render(f"common/diagnoses/{name}", **parameters)))

            visit, patient = copied(self.visit, _VISIT), copied(self.patient, PATIENT.schema)
            read_row = computed(
                "read_row",
                diagnosis_row=copied(self.rows, _ROW),
                term=tables.enter_context(db.staged(_READ_TERM.arrow(self.terms))),
                visit=visit,
                patient=patient,
                any_ambiguous=self.terms.code_if_icd10.notna().any(),
            )
            visit_code = computed("visit_code", read_row=read_row)
            periods = copied(self.periods, PATIENT_PERIOD.schema)
            if not db.count("common/row_count", table=periods):
                periods = computed("derived_period", visit=visit, visit_code=visit_code)
            fates = db.query("common/diagnoses/row_count", _FATE, read_row=read_row).to_pandas()
            yield Visits(visit_code, patient, periods, self._row_counts(fates))

    def _render(self, name: str, **parameters: object) -> Sql:
        template = f"{self.warehouse.layout}/{name}"
        return self.warehouse.render(template, icd_vocabularies=list(icd.REVISION_OF), **parameters)

    def _row_counts(self, fates: pd.DataFrame) -> pd.DataFrame:
        how_kept = fates.vocabulary_id + fates.is_orphan.map({0: "", 1: ", with no valid visit"}).astype(str)
        fates = fates.assign(kept=fates.reason.isna(), reason=fates.reason.fillna(how_kept))
        counts = pd.concat([fates, self.other_terms.assign(kept=False)])
        return counts.groupby(["source_table", "reason", "kept"], as_index=False).n_rows.sum()
