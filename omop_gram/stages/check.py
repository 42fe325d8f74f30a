"""A read-only preflight: what the warehouse has, and what each command lacks."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from omop_gram.errors import InputError
from omop_gram.study.data.observation import PERIODS_DESCRIBED, RISK_CONDITIONS
from omop_gram.warehouse import Warehouse, tables
from omop_gram.warehouse.extract.diagnoses import Diagnoses
from omop_gram.warehouse.results.tables.runs import RUN
from omop_gram.warehouse.schemas import columns
from omop_gram.warehouse.studies.periods import read_period_kind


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
    rows = {table: _rows(warehouse, table) for table in warehouse.layout.lost_without}
    listed = pd.DataFrame({"table": rows.keys(), "rows": pd.array(list(rows.values()), "Int64")})
    listed["consequence"] = [None if count else warehouse.layout.lost_without[table] for table, count in rows.items()]
    about = warehouse.query("omop/release", columns(text="cdm_version vocabulary_version", integer="loinc_concepts"))
    facts = {"engine": warehouse.db.engine, "layout": warehouse.layout.name, **about.to_pylist()[0]}
    facts["cdm_version"] = facts["cdm_version"] or _version_by_columns(warehouse)
    facts["may_write_results"] = warehouse.results.db.may("CREATE", warehouse.results.name(RUN))

    def lacking(*needs: tuple[str, ...]) -> list[str]:
        empty = [f"rows in {table}" for table, *_ in needs if rows.get(table) == 0]
        no_rights = [] if facts["may_write_results"] else ["the right to create results tables, or --results-dsn"]
        return [lack for needed in needs for lack in warehouse.lacks(*needed)] + empty + no_rights

    labs, visits = lacking(*warehouse.layout.needs["labs"]), lacking(*warehouse.layout.needs["visits"])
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
    if not warehouse.layout.lacks("visits"):
        facts |= _observation(warehouse)
    commands = [{"command": name, "ready": not missing, "lacks": "; ".join(missing)} for name, missing in lacks.items()]
    return Checked(facts, listed, _coverage(warehouse, rows), pd.DataFrame(commands))


def _observation(warehouse: Warehouse) -> dict[str, str]:
    kind = read_period_kind(warehouse)
    meaning = "A risk will be the chance that the outcome is recorded within the horizon, before death"
    return {"periods": kind, "observation": PERIODS_DESCRIBED[kind], "meaning": f"{meaning}{RISK_CONDITIONS[kind]}."}


def _rows(warehouse: Warehouse, table: str) -> int | None:
    return warehouse.count("common/row_count", table=warehouse.table(table)) if warehouse.has(table) else None


def _lacks_to_write_back(warehouse: Warehouse) -> list[str]:
    if warehouse.db.is_read_only:
        return ["a connection that may write, which a standby or a read-only session is not"]
    return warehouse.layout.lacks_to_write_back()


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
    if not warehouse.layout.lacks("visits"):
        terms = Diagnoses(warehouse).terms
        terms = terms[terms.code.notna() | terms.source_table.isin(["condition_occurrence", "observation_fact"])]
        kinds = terms.vocabulary_id.fillna(terms.code.notna().map({True: "either_ICD", False: "unread"}))
        shares |= (terms.n_rows.groupby(kinds).sum() / terms.n_rows.sum()).add_prefix("diagnoses_").to_dict()
    return shares
