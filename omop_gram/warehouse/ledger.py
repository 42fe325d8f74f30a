"""The ledger: every decision about a lab code, kept apart from the vocabulary so that it outlives a reload.

Rows are only ever added. An undo is a step that names an earlier one, whose decisions then no longer count.
"""

import json
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Literal, NamedTuple

import pandas as pd
import pyarrow as pa

from omop_gram.labs.decisions import Decision, Key, Standing, Target
from omop_gram.warehouse.connection import Warehouse
from omop_gram.warehouse.results import Results, ResultTable
from omop_gram.warehouse.schemas import columns

MAPPING_STEP = ResultTable(
    "mapping_step", columns(integer="step run_id undoes", text="action file", flag="backfill", moment="recorded_at")
)
MAPPING_DECISION = ResultTable(
    "mapping_decision",
    columns(
        integer="position step file_row concept_id",
        text="source code unit decision loinc name target_name decided_by evidence comment units_in_use "
        "vocabulary_version",
        moment="decided_at recorded_at",
    ),
)
LOCAL_CONCEPT = ResultTable("mapping_local_concept", columns(integer="position concept_id", text="source code unit"))
TABLES = [MAPPING_STEP, LOCAL_CONCEPT, MAPPING_DECISION]

_DECISION_COLUMNS = [*Key._fields, "decision", *Target._fields, *Decision._fields[3:]]


class Step(NamedTuple):
    """One command that a user can take back, or that took one back."""

    step: int
    run_id: int
    action: Literal["apply", "backfill", "undo"]
    recorded_at: datetime
    file: str | None = None
    backfill: bool = False
    undoes: int | None = None


@dataclass(frozen=True)
class Ledger:
    steps: tuple[Step, ...] = ()
    decisions: tuple[Decision, ...] = ()  # Undone ones too: they tell which rows are ours.
    local_ids: tuple[tuple[Key, int], ...] = ()  # A key has several only if another concept took its first.

    @classmethod
    def read(cls, results: Results) -> Ledger:
        def stored(table: ResultTable, *names: str) -> list[tuple]:
            return tuples(results.arrow(table).sort_by(table.schema.names[0]).select(names))

        return cls(
            tuple(Step(*row) for row in stored(MAPPING_STEP, *Step._fields)),
            tuple(map(_decision, stored(MAPPING_DECISION, *_DECISION_COLUMNS))),
            tuple((Key(*key), local_id) for *key, local_id in stored(LOCAL_CONCEPT, *Key._fields, "concept_id")),
        )

    def added_since(self, earlier: Ledger) -> list[tuple[ResultTable, pa.Table]]:
        """The rows to store. A step comes before its decisions, so that a write that is cut short leaves no orphan."""
        ids = enumerate(self.local_ids[len(earlier.local_ids) :], len(earlier.local_ids) + 1)
        decisions = enumerate(self.decisions[len(earlier.decisions) :], len(earlier.decisions) + 1)
        added: list[tuple[ResultTable, list[str], list[tuple]]] = [
            (MAPPING_STEP, [*Step._fields], [*self.steps[len(earlier.steps) :]]),
            (LOCAL_CONCEPT, ["position", *Key._fields, "concept_id"], [(n, *key, it) for n, (key, it) in ids]),
            (MAPPING_DECISION, ["position", *_DECISION_COLUMNS], [(n, *_row(it)) for n, it in decisions]),
        ]
        return [
            (table, table.arrow(pa.table(list(zip(*rows, strict=True)), names))) for table, names, rows in added if rows
        ]

    def plus(
        self,
        steps: tuple[Step, ...] = (),
        decisions: tuple[Decision, ...] = (),
        local_ids: tuple[tuple[Key, int], ...] = (),
    ) -> Ledger:
        if not (steps or decisions or local_ids):
            return self
        return Ledger(self.steps + steps, self.decisions + decisions, self.local_ids + local_ids)

    @property
    def next_step(self) -> int:
        return len(self.steps) + 1

    @property
    def undone(self) -> set[int]:
        return {step.undoes for step in self.steps if step.undoes}

    @property
    def approvals(self) -> list[Decision]:
        """All that were ever made."""
        return [decision for decision in self.decisions if decision.verdict == "approved"]

    @property
    def in_force(self) -> list[Decision]:
        undone = self.undone
        return [decision for decision in self.decisions if decision.step not in undone]

    @cached_property
    def standing(self) -> Standing:
        return Standing.after(self.in_force)


def decisions(warehouse: Warehouse) -> pd.DataFrame:
    """What holds now: 'approved', 'no_match' or 'rejected', by source, code, unit (null for every unit) and target."""
    standing = Ledger.read(warehouse.results).standing
    holding = [decision for decision in standing.current.values() if decision.verdict != "review"]
    holding += [decision for of_key in standing.rejected.values() for decision in of_key.values()]
    rows = [(*it.key, it.target.loinc, it.target.concept_id, it.verdict) for it in holding]
    types = {"source": "str", "code": "str", "unit": object, "loinc": "str", "concept_id": "int64", "decision": "str"}
    return pd.DataFrame(rows, columns=list(types), dtype=object).astype(types)


def tuples(table: pa.Table) -> list[tuple]:
    """Several times as fast as `to_pylist`, above all for dates."""
    values = [it.to_numpy().tolist() if pa.types.is_temporal(it.type) else it.to_pylist() for it in table.columns]
    return list(zip(*values, strict=True))


def _row(decision: Decision) -> tuple:
    key, verdict, target, *details, units, version, step, recorded_at = decision
    return *key, verdict, *target, *details, json.dumps(units), version, step, recorded_at


def _decision(row: tuple) -> Decision:
    source, code, unit, verdict, concept_id, loinc, *details, units, version, step, recorded_at = row
    rest = *details, tuple(json.loads(units)), version, step, recorded_at
    return Decision._make((Key(source, code, unit), verdict, Target(concept_id, loinc), *rest))
