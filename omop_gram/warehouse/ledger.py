"""The ledger: every decision about a lab code, kept apart from the vocabulary so that it outlives a reload.

Rows are only ever added. An undo is a step that names an earlier one, whose decisions then no longer count.
"""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal, NamedTuple

import pandas as pd
import pyarrow as pa

from omop_gram.labs.decisions import Decision, Key, Standing, Target
from omop_gram.warehouse.connection import Warehouse
from omop_gram.warehouse.results import Results, ResultTable

_TEXT, _NUMBER, _TIME = pa.string(), pa.int64(), pa.timestamp("us")

MAPPING_STEP = ResultTable(
    "mapping_step",
    pa.schema(
        {
            "step": _NUMBER,
            "run_id": _NUMBER,
            "action": _TEXT,
            "file": _TEXT,
            "backfill": pa.bool_(),
            "undoes": _NUMBER,
            "recorded_at": _TIME,
        }
    ),
)
# After `position` come a Decision's fields in order, with its key and target spread out.
MAPPING_DECISION = ResultTable(
    "mapping_decision",
    pa.schema(
        {
            "position": _NUMBER,
            "source": _TEXT,
            "code": _TEXT,
            "unit": _TEXT,
            "decision": _TEXT,
            "concept_id": _NUMBER,
            "loinc": _TEXT,
            "name": _TEXT,
            "target_name": _TEXT,
            "decided_by": _TEXT,
            "decided_at": _TIME,
            "evidence": _TEXT,
            "comment": _TEXT,
            "file_row": _NUMBER,
            "local_concept_id": _NUMBER,
            "vocabulary_version": _TEXT,
            "step": _NUMBER,
            "recorded_at": _TIME,
        }
    ),
)


class Step(NamedTuple):
    """One command that added to the ledger."""

    step: int
    run_id: int
    action: Literal["apply", "undo", "replay"]
    file: str | None
    backfill: bool
    undoes: int | None
    recorded_at: datetime


@dataclass(frozen=True)
class Ledger:
    steps: list[Step]
    decisions: list[Decision]  # Undone ones too: they tell which rows and ids are ours.

    @classmethod
    def read(cls, results: Results) -> "Ledger":
        def rows(table: ResultTable) -> list[tuple]:
            stored = results.arrow(table).sort_by(table.schema.names[0])
            return list(zip(*(column.to_pylist() for column in stored.columns), strict=True))

        return cls(
            [Step(*row) for row in rows(MAPPING_STEP)],
            [Decision(Key(*row[1:4]), row[4], Target(*row[5:7]), *row[7:]) for row in rows(MAPPING_DECISION)],
        )

    def write(self, results: Results, since: "Ledger") -> None:
        """Stores what was added to `since`."""
        numbered = list(enumerate(self.decisions, 1))[len(since.decisions) :]
        added = {
            MAPPING_STEP: self.steps[len(since.steps) :],
            MAPPING_DECISION: [(position, *it.key, it.verdict, *it.target, *it[3:]) for position, it in numbered],
        }
        with results.db.transaction():
            for table, rows in added.items():
                if rows:
                    results.write(table, pa.table(list(zip(*rows, strict=True)), table.schema))

    @property
    def undone(self) -> set[int]:
        return {step.undoes for step in self.steps if step.undoes}

    def standing(self) -> Standing:
        undone = self.undone
        return Standing.after(decision for decision in self.decisions if decision.step not in undone)


def decisions(warehouse: Warehouse) -> pd.DataFrame:
    """What holds now: 'approved', 'no_match' or 'rejected', by source, code, unit (null for every unit) and target."""
    standing = Ledger.read(warehouse.results).standing()
    holding = [decision for decision in standing.current.values() if decision.verdict != "review"]
    holding += [decision for of_key in standing.rejected.values() for decision in of_key.values()]
    rows = [(*it.key, it.target.loinc, it.target.concept_id, it.verdict) for it in holding]
    types = {"source": "str", "code": "str", "unit": object, "loinc": "str", "concept_id": "int64", "decision": "str"}
    return pd.DataFrame(rows, columns=list(types), dtype=object).astype(types)
