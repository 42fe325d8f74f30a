"""Turns either layout's diagnoses into one row per person, visit and code, with the patients beside them."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, cached_property, partial
from typing import NamedTuple

import pandas as pd
import pyarrow as pa

from omop_gram.db import Sql, TableName
from omop_gram.terminology import icd
from omop_gram.warehouse import terminology
from omop_gram.warehouse.connection import Warehouse
from omop_gram.warehouse.extract.diagnosis_terms import TERM_KEY, read_terms
from omop_gram.warehouse.extract.placeholder_dates import RealDates
from omop_gram.warehouse.results import freshness
from omop_gram.warehouse.results.declaration import as_arrow
from omop_gram.warehouse.results.tables.extraction import PATIENT, PATIENT_PERIOD
from omop_gram.warehouse.schemas import columns

# With their descendants. A concept below several, such as an emergency that led to a stay, takes the first.
_VISIT_KINDS = {
    **dict.fromkeys((9201, 262, 8717, 32037), "inpatient"),
    **dict.fromkeys((9203, 8870), "emergency"),
    **dict.fromkeys((9202, 8756, 581477, 38004207), "outpatient"),
}

_KEY = columns(text=" ".join(TERM_KEY[:3]), integer=" ".join(TERM_KEY[3:]))
_ROW = pa.schema([*_KEY, *columns(integer="person_id visit_id", date="coded_on")])
_TERM = pa.schema([*_KEY, *columns(integer="n_rows")])
_READING = columns(integer="place", text="vocabulary_id code code_if_icd10 reason")
_READ_TERM = pa.schema([*_TERM, *_READING])
_VISIT = columns(integer="visit_id person_id", date="start_date end_date", text="visit_type")
_VISIT_USE = columns(integer="concept_id year")
_PATIENT = pa.schema([*PATIENT.schema, *columns(integer="is_marked_dead")])
_GAPS = columns(integer="n_periods n_open n_undated")
_FATE = columns(text="source_table reason vocabulary_id", integer="is_orphan n_rows")


class Visits(NamedTuple):
    """Temporary tables in the results' database."""

    visit_code: TableName
    patient: TableName
    patient_period: TableName
    row_counts: pd.DataFrame


class Diagnoses:
    def __init__(self, warehouse: Warehouse) -> None:
        warehouse.layout.require("visits")
        self.warehouse = warehouse
        self._real, self._kinds = RealDates(), _VISIT_KINDS
        used = warehouse.query("common/diagnoses/visit_use", _VISIT_USE, visit=self._render("visit"))
        self._real = RealDates.among(set(used["year"].to_pylist()) - {0})
        self._kinds = terminology.classified(warehouse, used["concept_id"].to_pylist(), _VISIT_KINDS)
        self.visit, self.patient = self._render("visit"), self._render("patient")
        self.periods = warehouse.render("omop/patient_period", real=self._real)
        found = self._read(self._render("diagnosis_row"))  # One row for each term and code.
        is_wanted, narrowing = warehouse.layout.narrowing(found)
        self.rows = self._render("diagnosis_row", **narrowing)
        self._readings = self._read(self.rows) if narrowing.get("modifiers") else found[is_wanted]
        self.other_terms = found[~is_wanted]
        self.terms = self._readings[self._readings.place == 0]
        self.n_readable = int(self.terms.n_rows[self.terms.code.notna()].sum())
        # Most warehouses leave several of these columns empty, and need not pay for joining and hashing them.
        self._key = [name for name in TERM_KEY if name == "source_value" or self.terms[name].nunique() > 1]

    def _read(self, rows: Sql) -> pd.DataFrame:
        found = self.warehouse.query("common/diagnoses/term", _TERM, diagnosis_row=rows, columns=TERM_KEY)
        return read_terms(self.warehouse, found.sort_by([(name, "ascending") for name in TERM_KEY]).to_pandas())

    @cached_property
    def fingerprint(self) -> str:
        varying = pa.schema([column for column in _ROW if column.name in self._key or column.name not in TERM_KEY])
        read = [(self.rows, varying), (self.visit, _VISIT), (self.patient, _PATIENT)]
        read.append((self.periods, PATIENT_PERIOD.schema))
        checksums = [freshness.checksum(self.warehouse.db, query, schema.names) for query, schema in read]
        return freshness.fingerprint(checksums, self._readings.to_numpy().tolist())

    @contextmanager
    def staged(self) -> Iterator[Visits]:
        warehouse, db = self.warehouse, self.warehouse.results.db
        with ExitStack() as tables:

            def copied(query: Sql, schema: pa.Schema) -> TableName:
                return tables.enter_context(warehouse.beside_results(query, schema))

            def computed(name: str, **parameters: object) -> TableName:
                return tables.enter_context(db.staged(db.render(f"common/diagnoses/{name}", **parameters)))

            visit, patient = copied(self.visit, _VISIT), copied(self.patient, _PATIENT)
            read_row = computed(
                "read_row",
                diagnosis_row=copied(self.rows, _ROW),
                term=tables.enter_context(db.staged(as_arrow(self._readings, _READ_TERM))),
                key=self._key,
                visit=visit,
                patient=patient,
                any_ambiguous=self._readings.code_if_icd10.notna().any(),
            )
            visit_code = computed("visit_code", read_row=read_row)
            periods = copied(self.periods, PATIENT_PERIOD.schema)
            (gaps,) = db.query("common/diagnoses/gap_count", _GAPS, period=periods, patient=patient).to_pylist()
            seen = cache(partial(computed, "derived_period", visit=visit, visit_code=visit_code))
            if not gaps["n_periods"]:
                periods = seen()
            elif gaps["n_open"]:
                periods = computed("closed_period", period=periods, seen=seen(), visit_code=visit_code)
            if gaps["n_undated"]:
                patient = computed("dated_death", patient=patient, seen=seen())
            fates = db.query("common/diagnoses/row_count", _FATE, read_row=read_row).to_pandas()
            yield Visits(visit_code, patient, periods, self._row_counts(fates))

    def _render(self, name: str, **parameters: object) -> Sql:
        template = f"{self.warehouse.layout}/{name}"
        kinds = {kind: sorted(c for c, its in self._kinds.items() if its == kind) for kind in _VISIT_KINDS.values()}
        shared = {"icd_vocabularies": list(icd.REVISION_OF), "real": self._real, "kinds": kinds}
        return self.warehouse.render(template, **shared, **parameters)

    def _row_counts(self, fates: pd.DataFrame) -> pd.DataFrame:
        how_kept = fates.vocabulary_id + fates.is_orphan.map({0: "", 1: ", with no valid visit"}).astype(str)
        fates = fates.assign(kept=fates.reason.isna(), reason=fates.reason.fillna(how_kept))
        counts = pd.concat([fates, self.other_terms.assign(kept=False)])
        return counts.groupby(["source_table", "reason", "kept"], as_index=False).n_rows.sum()
