"""All that differs between OMOP and i2b2, apart from their SQL."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pandas as pd

from omop_gram.db import Sql
from omop_gram.terminology.placing import Code, Relative
from omop_gram.warehouse.connection import Warehouse
from omop_gram.warehouse.extract.diagnosis_terms import TermReading
from omop_gram.warehouse.writeback.plan import Plan
from omop_gram.warehouse.writeback.targets import TargetConcepts


class Layout(ABC):
    name: str  # Also the folder in sql/ that has its templates.
    title: str
    needs: Mapping[str, Sequence[tuple[str, ...]]]  # For "labs" and "visits": each table, then its required columns.
    sources: Mapping[str, str]  # All the tables that "terminology", "labs" and "visits" are read from.
    lost_without: Mapping[str, str]  # For `check`: the consequence of each table's absence.
    facts: str  # The table of lab results.
    code_columns: Sequence[str]  # Those in it that can name a result's code.
    our_marks: Mapping[str, Any]  # How templates tell our rows in the terminology from the site's.
    null_unit: str | None = None  # How it writes that a result has no unit.
    maps_by_concept_id: bool  # If so, write-back needs OMOP's vocabulary. If not, each target needs a LOINC code.
    written_if_present: Sequence[str] = ()
    backfill_refusal: str | None = None

    def __init__(self, warehouse: Warehouse) -> None:
        self.warehouse = warehouse

    def __str__(self) -> str:
        return self.name

    def lacks(self, part: str) -> list[str]:
        return [lack for needed in self.needs[part] for lack in self.warehouse.lacks(*needed)]

    def require(self, part: str) -> None:
        for needed in self.needs[part]:
            self.warehouse.require(*needed)

    @abstractmethod
    def key_lookup(self, read: Callable[[str], Sql]) -> Sql:
        """What the macro `keyed` in lab_key.sql looks a result's key up in. `read` gives a table's rows."""

    @abstractmethod
    def reasons_not_labs(self, counted: pd.DataFrame) -> pd.Series:
        """For each group of facts, with its `source`, `code`, `unit` and `n_results`: why it is no lab's, or null."""

    def unread_facts(self) -> dict[str, int]:
        """How many rows of `facts` the template lab_result.sql leaves out, by reason."""
        return {}

    @abstractmethod
    def lab_names(self, labs: pd.DataFrame, own: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
        """Each code's name and LOINC code in the warehouse's terminology. `own` names the source concepts."""

    def split_code(self, code: str, source: str = "") -> tuple[str, str]:
        """A code's source, which is the given one unless codes name their own, and the code as that source knows it."""
        return source, code

    @abstractmethod
    def read_terms(self, terms: pd.DataFrame) -> list[list[TermReading]]:
        """The codes that each distinct way of recording a diagnosis stands for."""

    def narrowing(self, terms: pd.DataFrame) -> tuple[pd.Series, dict[str, Any]]:
        """Which of the terms are worth reading row by row, and the parameters of diagnosis_row.sql that do so."""
        return pd.Series(True, terms.index), {}

    @abstractmethod
    def relatives(self, codes: list[Code]) -> dict[Code, list[Relative]]:
        """What lies above each diagnosis code in the warehouse's terminology."""

    @abstractmethod
    def written_tables(self) -> list[str]:
        """All that write-back may change in the terminology."""

    @abstractmethod
    def lacks_to_write_back(self) -> list[str]:
        """The tables and rights that are missing."""

    @abstractmethod
    def with_changes(self, plan: Plan, vocabulary: TargetConcepts, first_id: int | None) -> Plan:
        """Adds what has to change in the warehouse's tables, and in `lab_mapping`, for `plan.after` to hold."""

    def _unwritable(self, table: str) -> list[str]:
        may, stored = self.warehouse.db.may, self.warehouse.table(table)
        if lacks := self.warehouse.lacks(table):
            return lacks
        denied = [right for right in ("INSERT", "UPDATE", "DELETE") if not may(right, stored)]
        return [f"{', '.join(denied)} on {table}"] if denied else []
