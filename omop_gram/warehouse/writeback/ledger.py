"""The ledger: every decision about a lab code, kept apart from the vocabulary so that it outlives a reload.

Rows are only ever added. An undo is a step that names an earlier one, whose decisions then no longer count.
"""

import json
import logging
from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property, lru_cache
from typing import Literal, NamedTuple

import pandas as pd
import pyarrow as pa

from omop_gram.errors import InputError
from omop_gram.labs.review.decisions import AUTHOR, KEY_VERSION, ON_HOLD, Decision, Key, Standing, Target
from omop_gram.labs.review.pooling import Rereading
from omop_gram.warehouse.connection import Warehouse
from omop_gram.warehouse.extract.lab_usage import Usage, Use
from omop_gram.warehouse.results.declaration import ResultTable, tuples
from omop_gram.warehouse.results.run_record import now
from omop_gram.warehouse.results.store import Results
from omop_gram.warehouse.results.tables.mapping import LOCAL_CONCEPT, MAPPING_DECISION, MAPPING_STEP, SITE_CONCEPT

log = logging.getLogger(__name__)

TABLES = [MAPPING_STEP, LOCAL_CONCEPT, SITE_CONCEPT, MAPPING_DECISION]

type Action = Literal["apply", "backfill", "undo"]

VOCABULARY_ID_LENGTH = 20
_UNITS_HAVE_CHANGED = (
    "Some results have other units than when their code was reviewed. "
    "Run `map-labs replay` to bring the warehouse's mappings in line with them."
)
_DECISION_COLUMNS = [*Key._fields, "decision", *Target._fields, *Decision._fields[3:]]


class Step(NamedTuple):
    """One command that a user can take back, or that took one back."""

    step: int
    run_id: int
    action: Action
    recorded_at: datetime
    file: str | None = None
    backfill: bool = False
    undoes: int | None = None


@dataclass(frozen=True)
class Ledger:
    steps: tuple[Step, ...] = ()
    decisions: tuple[Decision, ...] = ()  # Undone ones too: they tell which rows are ours.
    local_ids: tuple[tuple[Key, int], ...] = ()  # A key has several only if another concept took its first.
    site_codes: tuple[tuple[Key, str], ...] = ()  # The site's own concepts that a key's results point to, by code.

    @classmethod
    def read(cls, results: Results) -> Ledger:
        def stored(table: ResultTable, *names: str) -> list[tuple]:
            return tuples(results.arrow(table).sort_by(table.schema.names[0]).select(names))

        return cls(
            tuple(Step(*row) for row in stored(MAPPING_STEP, *Step._fields)),
            tuple(map(_decision, stored(MAPPING_DECISION, *_DECISION_COLUMNS))),
            tuple((Key(*key), local_id) for *key, local_id in stored(LOCAL_CONCEPT, *Key._fields, "concept_id")),
            tuple((Key(*key), code) for *key, code in stored(SITE_CONCEPT, *Key._fields, "concept_code")),
        )

    def added_since(self, earlier: Ledger) -> list[tuple[ResultTable, pa.Table]]:
        """The rows to store. A step comes before its decisions, so that a write that is cut short leaves no orphan."""
        ids = enumerate(self.local_ids[len(earlier.local_ids) :], len(earlier.local_ids) + 1)
        codes = enumerate(self.site_codes[len(earlier.site_codes) :], len(earlier.site_codes) + 1)
        decisions = enumerate(self.decisions[len(earlier.decisions) :], len(earlier.decisions) + 1)
        added: list[tuple[ResultTable, list[str], list[tuple]]] = [
            (MAPPING_STEP, [*Step._fields], [*self.steps[len(earlier.steps) :]]),
            (LOCAL_CONCEPT, ["position", *Key._fields, "concept_id"], [(n, *key, it) for n, (key, it) in ids]),
            (SITE_CONCEPT, ["position", *Key._fields, "concept_code"], [(n, *key, it) for n, (key, it) in codes]),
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
        site_codes: tuple[tuple[Key, str], ...] = (),
    ) -> Ledger:
        if not (steps or decisions or local_ids or site_codes):
            return self
        longer = Ledger(
            self.steps + steps, self.decisions + decisions, self.local_ids + local_ids, self.site_codes + site_codes
        )
        if not decisions and longer.undone == self.undone:
            vars(longer)["standing"] = self.standing  # Spares going through every decision again.
        return longer

    def with_review(self, decisions: list[Decision], step: Step, version: str, filed_under: str | None) -> Ledger:
        """Adds those that change something, as decisions of `step`. `version` is the vocabulary's."""
        news = Standing.after(self.in_force).take_news(_filed(decisions, self.standing, filed_under))
        moment = step.recorded_at
        return self.plus(
            decisions=tuple(
                it._replace(
                    decided_at=it.decided_at or moment, vocabulary_version=version, step=step.step, recorded_at=moment
                )
                for it in news
            )
        )

    def in_todays_units(self, usage: Usage) -> Ledger:
        """A revision keeps the step of what it revises, so that an undo takes back both."""
        reread = Rereading(self.standing, usage.readings)
        ids, moment = self.ids, now()
        return self.plus(
            decisions=tuple(decision._replace(recorded_at=moment) for decision in reread.decisions),
            local_ids=tuple((new, ids[old]) for old, new in reread.renamed.items() if old in ids and new not in ids),
        )

    def mapping_as_read(self, use: Use) -> Decision | None:
        """The approval that has governed these results so far. One of key version 1 goes by their stored unit."""
        as_stored = self.standing.mapping(use.key._replace(unit=use.stored_unit))
        return as_stored if as_stored and as_stored.key_version < KEY_VERSION else self.standing.mapping(use.key)

    @cached_property
    def ids(self) -> dict[Key, int]:
        """Each key's latest id, unless it has passed that on to its new name."""
        holders = {local_id: key for key, local_id in self.local_ids}
        return {key: local_id for key, local_id in dict(self.local_ids).items() if holders[local_id] == key}

    def step_to_undo(self, run_id: int | None) -> Step:
        steps = [step for step in self.steps if step.action != "undo" and step.step not in self.undone]
        if not steps:
            raise InputError("There is nothing to undo: no apply or backfill in this results schema is in force.")
        if chosen := [step for step in steps if run_id in (None, step.run_id)]:
            return chosen[-1]
        runs = ", ".join(f"{step.run_id} ({step.file or step.action})" for step in steps[-10:])
        raise InputError(f"Run {run_id} changed no mapping, or is undone already. These runs can be undone: {runs}.")

    @property
    def undone(self) -> set[int]:
        return {step.undoes for step in self.steps if step.undoes}

    @property
    def backfills(self) -> set[int]:
        """The steps in force that filled measurements."""
        return {step.step for step in self.steps if step.backfill} - self.undone

    @cached_property
    def approvals(self) -> list[Decision]:
        """All that were ever made."""
        return [decision for decision in self.decisions if decision.verdict == "approved"]

    @cached_property
    def target_ids(self) -> set[int]:
        return {decision.target.concept_id for decision in self.approvals}

    @cached_property
    def links(self) -> set[tuple[int, int]]:
        """Each local id with each target id that it was ever mapped to."""
        ids = defaultdict(list)
        for key, local_id in self.local_ids:
            ids[key].append(local_id)
        return {(local_id, it.target.concept_id) for it in self.approvals for local_id in ids[it.key]}

    @property
    def in_force(self) -> list[Decision]:
        undone = self.undone
        return [decision for decision in self.decisions if decision.step not in undone]

    @cached_property
    def standing(self) -> Standing:
        return Standing.after(self.in_force)


def decisions(warehouse: Warehouse) -> pd.DataFrame:
    """What holds now, by source, code, unit (null for every unit) and target.

    That is 'approved', 'no_match', 'rejected', or 'review' for an approval that is on hold or that a replay would hold.
    """
    ledger = Ledger.read(warehouse.results)
    if any(it.key.unit is None or it.key_version < KEY_VERSION for it in ledger.standing.current.values()):
        stored, ledger = ledger, ledger.in_todays_units(warehouse.results.once("usage", lambda: Usage.read(warehouse)))
        if ledger is not stored:
            warehouse.results.once("unit notice", lambda: log.warning(_UNITS_HAVE_CHANGED))
    standing = ledger.standing
    holding = [it._replace(verdict="review") if it.verdict in ON_HOLD else it for it in standing.current.values()]
    holding += [decision for of_key in standing.rejected.values() for decision in of_key.values()]
    rows = [(*it.key, it.target.loinc, it.target.concept_id, it.verdict) for it in holding]
    types = {"source": "str", "code": "str", "unit": object, "loinc": "str", "concept_id": "int64", "decision": "str"}
    return pd.DataFrame(rows, columns=list(types), dtype=object).astype(types)


def _filed(decisions: list[Decision], standing: Standing, chosen: str | None) -> list[Decision]:
    """Unless a source vocabulary is chosen, a code stays in its own, and a new code joins the last one's."""
    if chosen is not None and not (0 < len(chosen) <= VOCABULARY_ID_LENGTH and chosen == chosen.strip()):
        raise InputError(
            f"--source-vocabulary-id takes 1 to {VOCABULARY_ID_LENGTH} characters with no space around them, "
            f"not {chosen!r}."
        )
    of_codes = {key.every_unit(): it.source_vocabulary_id for key, it in standing.last_approved.items()}
    latest = next(reversed(of_codes.values()), AUTHOR)
    return [
        it._replace(source_vocabulary_id=chosen or of_codes.get(it.key.every_unit(), latest))
        if it.verdict == "approved"
        else it
        for it in decisions
    ]


def _row(decision: Decision) -> tuple:
    key, verdict, target, *details, units, version, step, recorded_at = decision
    return *key, verdict, *target, *details, json.dumps(units), version, step, recorded_at


def _decision(row: tuple) -> Decision:
    source, code, unit, verdict, concept_id, loinc, *details, units, version, step, recorded_at = row
    rest = *details, _units(units), version, step, recorded_at
    return Decision._make((Key(source, code, unit), verdict, Target(concept_id, loinc), *rest))


@lru_cache(4096)
def _units(as_json: str) -> tuple[str, ...]:
    return tuple(json.loads(as_json))
