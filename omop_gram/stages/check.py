"""A read-only preflight: what the warehouse has, and what each command lacks."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from omop_gram.errors import InputError
from omop_gram.study.data.observation import PERIODS_DESCRIBED, RISK_CONDITIONS
from omop_gram.warehouse import Warehouse, tables
from omop_gram.warehouse.extract import diagnoses, lab_results
from omop_gram.warehouse.extract.diagnoses import Diagnoses
from omop_gram.warehouse.results.tables.runs import RUN
from omop_gram.warehouse.schemas import columns
from omop_gram.warehouse.studies.periods import read_period_kind

# The tables that we read, and what is lost without each.
_WITHOUT = {
    "omop": {
        "person": "no diagnoses or predictions",
        "condition_occurrence": "no diagnoses or predictions",
        "measurement": "no lab aggregates",
        "visit_occurrence": "diagnoses are grouped by date",
        "observation_period": "leaving is unknown, so everyone is followed to the end of the data",
        "death": "nobody counts as dead",
        "observation": "its ICD codes are missed",
        "procedure_occurrence": "its ICD codes are missed",
        "concept": "ICD codes are read from source values, and SNOMED cannot be read",
        "concept_synonym": "lab mapping has no synonyms",
        "concept_relationship": "SNOMED codes do not reach CCS, and LOINC's axes come from its names",
        "concept_ancestor": "SNOMED codes have no ancestors",
        "vocabulary": "the vocabulary's version is unknown",
        "source_to_concept_map": "write-back skips it",
        "cohort": "only the default study design, unless --cohort-table names another",
    },
    "i2b2": {
        "patient_dimension": "no diagnoses or predictions",
        "observation_fact": "nothing to extract",
        "visit_dimension": "diagnoses are grouped by date",
        "concept_dimension": "lab codes have no names, and local diagnoses no ICD code",
        "table_access": "write-back finds no ontology",
        "concept": "LOINC comes from --loinc or concept_dimension",
    },
}
_SOURCE_MAP = "source_to_concept_map"  # Written wherever it exists, even empty.
_WRITTEN_BACK = {"omop": ["concept", "concept_relationship", "vocabulary"], "i2b2": ["concept_dimension"]}


@dataclass(frozen=True)
class Checked:
    facts: dict[str, Any]
    tables: pd.DataFrame
    coverage: dict[str, float]
    commands: pd.DataFrame

    def summary(self) -> dict[str, Any]:
        return {**self.facts, "tables": self.tables, "coverage": self.coverage, "commands": self.commands}


def check(warehouse: Warehouse) -> Checked:
    """Says what the warehouse has, what a risk will mean here, and what each command lacks. It writes nothing.

    Example:
        check(warehouse).commands
    """
    warehouse.refresh()
    if not any(map(warehouse.has, tables.KNOWN)):
        raise InputError(
            f"{warehouse.db.location} has no OMOP or i2b2 table that this account may read in the schema "
            f"{warehouse.cdm_schema[-1]}. Check --cdm-schema, or run `omop-gram load`."
        )
    rows = {table: _rows(warehouse, table) for table in _WITHOUT[warehouse.layout]}
    listed = pd.DataFrame({"table": rows.keys(), "rows": pd.array(list(rows.values()), "Int64")})
    listed["consequence"] = [None if count else _WITHOUT[warehouse.layout][table] for table, count in rows.items()]
    about = warehouse.query("omop/release", columns(text="cdm_version vocabulary_version", integer="loinc_concepts"))
    facts = {"engine": warehouse.db.engine, "layout": warehouse.layout, **about.to_pylist()[0]}
    facts["cdm_version"] = facts["cdm_version"] or _version_by_columns(warehouse)
    facts["may_write_results"] = warehouse.results.db.may("CREATE", warehouse.results.name(RUN))

    def lacking(*needs: tuple[str, ...]) -> list[str]:
        empty = [f"rows in {table}" for table, *_ in needs if rows.get(table) == 0]
        no_rights = [] if facts["may_write_results"] else ["the right to create results tables, or --results-dsn"]
        return [lack for needed in needs for lack in warehouse.lacks(*needed)] + empty + no_rights

    labs, visits = lacking(lab_results.NEEDS[warehouse.layout]), lacking(*diagnoses.NEEDS[warehouse.layout])
    has_loinc = facts["loinc_concepts"] or rows.get("concept_dimension")
    lacks = {
        "extract --only labs": labs,
        "extract --only visits": visits,
        "build-ccs": visits,
        "map-labs": labs + ([] if has_loinc else ["LOINC: load Athena's vocabulary, or pass --loinc"]),
        "map-labs apply": _lacks_to_write_back(warehouse) + lacking(),
        "predict-hf": visits,
        "predict": visits,
    }
    if _has_diagnoses(warehouse):
        facts |= _observation(warehouse)
    commands = [{"command": name, "ready": not missing, "lacks": "; ".join(missing)} for name, missing in lacks.items()]
    return Checked(facts, listed, _coverage(warehouse, rows), pd.DataFrame(commands))


def _has_diagnoses(warehouse: Warehouse) -> bool:
    return not any(warehouse.lacks(*needed) for needed in diagnoses.NEEDS[warehouse.layout])


def _observation(warehouse: Warehouse) -> dict[str, str]:
    kind = read_period_kind(warehouse)
    meaning = "A risk will be the chance that the outcome is recorded within the horizon, before death"
    return {"periods": kind, "observation": PERIODS_DESCRIBED[kind], "meaning": f"{meaning}{RISK_CONDITIONS[kind]}."}


def _rows(warehouse: Warehouse, table: str) -> int | None:
    return warehouse.count("common/row_count", table=warehouse.table(table)) if warehouse.has(table) else None


def _lacks_to_write_back(warehouse: Warehouse) -> list[str]:
    if warehouse.db.is_read_only:
        return ["a connection that may write, which a standby or a read-only session is not"]
    written = _WRITTEN_BACK[warehouse.layout] + [_SOURCE_MAP] * (
        warehouse.layout == "omop" and warehouse.has(_SOURCE_MAP)
    )
    lacks = [lack for table in written for lack in _unwritable(warehouse, table)]
    if warehouse.layout == "i2b2":
        # Which ontology tables get terms depends on the approvals, so any one will do.
        stored = [table.name for table in warehouse.db.tables(warehouse.vocabulary_schema)]
        of_each = [
            _unwritable(warehouse, name)
            for name in stored
            if warehouse.has(name, "c_basecode") and name.lower() != "table_access"
        ]
        lacks += min(of_each, key=len, default=[])
    return lacks


def _unwritable(warehouse: Warehouse, table: str) -> list[str]:
    if not warehouse.has(table):
        return warehouse.lacks(table)
    denied = [right for right in ("INSERT", "UPDATE", "DELETE") if not warehouse.db.may(right, warehouse.table(table))]
    return [f"{', '.join(denied)} on {table}"] if denied else []


def _version_by_columns(warehouse: Warehouse) -> str | None:
    if warehouse.has("visit_occurrence", "admitted_from_concept_id") or warehouse.has(
        "measurement", "measurement_event_id"
    ):
        return "5.4"
    return "5.3" if warehouse.has("visit_occurrence", "admitting_source_concept_id") else None


def _coverage(warehouse: Warehouse, rows: dict[str, int | None]) -> dict[str, float]:
    """Shares of the rows."""
    shares = {}
    if rows.get("measurement"):
        shares["measurements_mapped"] = warehouse.count("omop/mapped_measurement_count") / (rows["measurement"] or 1)
    if _has_diagnoses(warehouse):
        terms = Diagnoses(warehouse).terms
        terms = terms[terms.code.notna() | terms.source_table.isin(["condition_occurrence", "observation_fact"])]
        kinds = terms.vocabulary_id.fillna(terms.code.notna().map({True: "either_ICD", False: "unread"}))
        shares |= (terms.n_rows.groupby(kinds).sum() / terms.n_rows.sum()).add_prefix("diagnoses_").to_dict()
    return shares
