"""Reads what a study needs: the staged diagnoses as compact records, and the user's cohorts."""

import logging
from collections.abc import Callable, Iterator
from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa

from omop_gram.errors import InputError
from omop_gram.progress import step
from omop_gram.study.data.records import NEVER, VISIT_TYPES, DiagnosisRows, Records
from omop_gram.study.data.source import Source
from omop_gram.study.definition import Study
from omop_gram.terminology import icd
from omop_gram.terminology.dag import node_id
from omop_gram.warehouse.connection import Warehouse
from omop_gram.warehouse.results.tables.extraction import PATIENT, PATIENT_PERIOD, VISIT_CODE
from omop_gram.warehouse.schemas import columns
from omop_gram.warehouse.studies.meanings import Relatives, mapped_icd, read_meanings
from omop_gram.warehouse.studies.periods import read_period_kind

log = logging.getLogger(__name__)

_CODE = columns(text="vocabulary_id code", integer="n_rows")
_DIAGNOSIS = columns(integer="person_id code_number type_number", date="known_date onset_date")
_ENTRY = columns(integer="person_id", date="start_date")
_GROUP = columns(integer="person_id", text="race ethnicity")
_COHORT_COLUMNS = ("cohort_definition_id", "subject_id", "cohort_start_date")

CodeTest = Callable[[str, list[str], list[str]], bool]  # of a code, its ancestors, and the ICD codes that map to it


def read_source(warehouse: Warehouse, ancestors: pd.DataFrame, study: Study, as_of: date | str | None = None) -> Source:
    """`ancestors` are the rows of `code_ancestor`, or of another hierarchy."""
    chosen = study.cohorts
    with step("Reading histories"):
        records, diagnosed, relatives = read_records(warehouse, chosen.is_outcome_code)
        outcomes, cohort, members = diagnosed, None, None
        if chosen.outcome is not None:
            entered = read_cohort(warehouse, records, chosen.outcome, chosen.table)
            outcomes = pd.DataFrame({"person": entered.person, "onset": entered.day, "known": entered.day})
        if chosen.target is not None:
            cohort = read_cohort(warehouse, records, chosen.target, chosen.table)
        if chosen.patient_set is not None:
            members = read_patient_set(warehouse, records, chosen.patient_set)
        source = Source(
            records,
            read_meanings(warehouse, records.codes, ancestors, relatives),
            f"An {warehouse.layout.title} warehouse of routinely recorded diagnoses",
            ancestors,
            study.design.periods or read_period_kind(warehouse),
            diagnosed,
            outcomes,
            chosen.outcome is not None,
            cohort,
            members,
            groups=read_groups(warehouse, records),
        )
    return source if as_of is None else source.on(as_of)


def read_records(warehouse: Warehouse, picks: CodeTest) -> tuple[Records, pd.DataFrame, Relatives]:
    """Streams `visit_code` once.

    Also returns the diagnoses whose code it `picks` (`person`, `onset` and `known`), and non-ICD codes' relatives.
    """
    results = warehouse.results
    patients = results.arrow(PATIENT).sort_by("person_id")
    people = pd.DataFrame({"person_id": patients["person_id"].to_numpy(), "death": _days(patients["death_date"])})
    people["sex"] = patients["sex"].fill_null("").to_numpy().astype("U1")
    people["birth_year"] = patients["birth_year"].to_numpy().astype(float)
    position = pd.Index(people.person_id).get_indexer
    recorded = results.arrow(PATIENT_PERIOD)
    periods = pd.DataFrame({end: _days(recorded[f"{end}_date"]) for end in ("start", "end")})
    periods = periods.assign(person=position(recorded["person_id"].to_numpy())).query("person >= 0")

    used = results.query("common/study/code", _CODE, visit_code=VISIT_CODE)
    used = used.sort_by([("vocabulary_id", "ascending"), ("code", "ascending")])
    codes = list(zip(used["vocabulary_id"].to_pylist(), used["code"].to_pylist(), strict=True))
    relatives = warehouse.layout.relatives([code for code in codes if code[0] not in icd.REVISIONS])
    related = ((node_id(*code), relatives.get(code, [])) for code in codes)
    is_outcome = np.array([picks(code, [it.node.id for it in its], mapped_icd(its)) for code, its in related], bool)
    outcomes = []

    def batches() -> Iterator[DiagnosisRows]:
        with results.db.staged(used.append_column("code_number", pa.array(np.arange(len(used))))) as numbered:
            tables = {"visit_code": results.name(VISIT_CODE), "code": numbered}
            for batch in results.db.batches("common/study/diagnosis", _DIAGNOSIS, visit_types=VISIT_TYPES, **tables):
                person, code = position(batch["person_id"].to_numpy()), batch["code_number"].to_numpy()
                known, onset = _days(batch["known_date"]), _days(batch["onset_date"])
                outcomes.append(np.column_stack([each[is_outcome[code]] for each in (person, onset, known)]))
                yield DiagnosisRows(person, known, code, batch["type_number"].to_numpy())

    records = Records.of(
        [node_id(*code) for code in codes], people, periods, used["n_rows"].to_numpy().sum(), batches()
    )
    return records, pd.DataFrame(np.concatenate(outcomes), columns=["person", "onset", "known"]), relatives


def read_cohort(warehouse: Warehouse, records: Records, cohort_id: int, table: str) -> pd.DataFrame:
    """`person` and `day`. The table may be named with its schema."""
    schema, _, name = table.rpartition(".")
    listed = warehouse.db.tables(warehouse.db.schema_path(schema) if schema else warehouse.cdm_schema)
    stored = next((found for found in listed if found.name.lower() == name.lower()), None)
    if stored is None:
        raise InputError(f"There is no table {table} that this account may read. Name it with --cohort-table.")
    spelled = {column.lower(): column for column in listed[stored]}
    if missing := [column for column in _COHORT_COLUMNS if column not in spelled]:
        raise InputError(f"The cohort table {table} lacks {', '.join(missing)}.")
    rows = warehouse.query("common/study/cohort_entry", _ENTRY, cohort=stored, spelled=spelled, cohort_id=cohort_id)
    if not len(rows):
        raise InputError(f"The table {table} has no rows of cohort {cohort_id}. Has it been generated?")
    if len(rows.drop_null()) < len(rows):
        raise InputError(f"Cohort {cohort_id} has rows without a subject_id or a cohort_start_date.")
    person = _people(records, rows, f"cohort {cohort_id}")
    return pd.DataFrame({"person": person, "day": _days(rows["start_date"])})[person >= 0]


def read_patient_set(warehouse: Warehouse, records: Records, set_id: int) -> np.ndarray:
    warehouse.require("qt_patient_set_collection", "result_instance_id", "patient_num")
    rows = warehouse.query("i2b2/patient_set", columns(integer="person_id"), set_id=set_id)
    if not len(rows):
        raise InputError(f"No patient set has the result_instance_id {set_id}.")
    person = _people(records, rows, f"patient set {set_id}")
    return person[person >= 0]


def _people(records: Records, rows: pa.Table, what: str) -> np.ndarray:
    person = pd.Index(records.people.person_id).get_indexer(rows["person_id"].to_numpy())
    if (person < 0).all():
        raise InputError(f"Nobody in {what} is a person of this warehouse.")
    if unknown := (person < 0).sum():
        log.warning("%d of the %d rows of %s name no person of this warehouse.", unknown, len(person), what)
    return person


def read_groups(warehouse: Warehouse, records: Records) -> pd.DataFrame:
    rows = warehouse.query(f"{warehouse.layout}/patient_group", _GROUP).to_pandas()
    person = pd.Index(records.people.person_id).get_indexer(rows.pop("person_id"))
    return rows.set_index(person)[person >= 0]


def _days(dates: pa.Array | pa.ChunkedArray) -> np.ndarray:
    return dates.cast(pa.int32()).fill_null(NEVER).to_numpy().astype(np.int64)
