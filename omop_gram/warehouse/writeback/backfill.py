"""The backfill: approved concepts written into `measurement`, with a record of what each row held before."""

import logging
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import pyarrow as pa

from omop_gram.errors import InputError
from omop_gram.labs.review.decisions import Key, Standing
from omop_gram.warehouse.connection import Warehouse
from omop_gram.warehouse.extract.lab_usage import Usage, Use
from omop_gram.warehouse.results.tables.mapping import BACKFILLED
from omop_gram.warehouse.schemas import columns
from omop_gram.warehouse.writeback.ledger import Ledger
from omop_gram.warehouse.writeback.measurements import stored_tables, view_obstacle
from omop_gram.warehouse.writeback.writer import Writer, portable

log = logging.getLogger(__name__)

# The code, unit and concept ids are those that a row had stored before we filled it.
_BACKFILLED_KEY = ["measurement_id", "code", "unit"]
_FILLED = ["measurement_concept_id", "measurement_source_concept_id"]
_MOVES = columns(
    text="source code unit",
    integer="concept_id source_concept_id step earlier_id earlier_source_id new_id new_source_id new_step",
)


class Move(NamedTuple):
    """What a group of results is to hold, and which backfill is to have a claim on them."""

    use: Use
    concept_id: int | None
    source_concept_id: int | None
    step: int | None

    @property
    def changes_rows(self) -> bool:
        return (self.concept_id, self.source_concept_id) != (self.use.concept_id, self.use.source_concept_id)


@dataclass(frozen=True)
class Backfill:
    """What a command does to `measurement`. Its counts and its statements follow from the same moves."""

    moves: list[Move] = field(default_factory=list)
    undone: list[int] = field(default_factory=list)  # The backfills whose record goes.

    @property
    def n_changed(self) -> int:
        return sum(move.use.n_rows for move in self.moves if move.changes_rows)

    def leaves(self, usage: Usage) -> Usage:
        moved = {use: use._replace(concept_id=new, source_concept_id=source) for use, new, source, _ in self.moves}
        return Usage([moved.get(use, use) for use in usage.uses])

    def __bool__(self) -> bool:
        return bool(self.moves or self.undone)


def n_fillable(usage: Usage, standing: Standing) -> int:
    return sum(use.n_rows for use in usage.uses if _is_fillable(use, standing))


def refuse_unsafe_backfill(warehouse: Warehouse) -> None:
    if refusal := warehouse.layout.backfill_refusal:
        raise InputError(refusal)
    if obstacle := view_obstacle(warehouse):
        raise InputError(f"A backfill keeps what it overwrites beside the measurements, for undo, but {obstacle}.")
    warehouse.require("measurement", "measurement_id", "measurement_concept_id")
    if warehouse.count("omop/writeback/repeated_ids"):
        raise InputError("measurement_id is empty or repeated in some rows, so backfilled rows cannot be told apart.")


def planned_backfill(
    warehouse: Warehouse, usage: Usage, before: Ledger, after: Ledger, local_ids: Mapping[Key, int]
) -> Backfill:
    """Backfilled rows follow their mapping. With none, or after an undo, they get back what they had."""
    filling, undone = max(after.backfills - before.backfills, default=None), after.undone
    has_source_column = warehouse.has("measurement", "measurement_source_concept_id")
    targets, our_ids = defaultdict(set), defaultdict(set)
    for approval in after.approvals:
        targets[approval.key.code].add(approval.target.concept_id)
    for key, local_id in after.local_ids:
        our_ids[key.code].add(local_id)

    def move(use: Use) -> Move:
        key, held = use.key, (use.concept_id, use.source_concept_id)
        has_our_source = use.source_concept_id in our_ids[key.code]
        if has_our_source and use.step and use.source_concept_id != use.earlier_source_id:
            key = key._replace(source="")  # We wrote that id, even if another concept has taken it since.
        decision = after.standing.mapping(key)
        is_unfilled = not use.concept_id or use.concept_id == use.earlier_id
        # A row that is unfilled though it had a mapping was loaded anew, so no earlier backfill has a claim on it.
        claim = None if is_unfilled and before.mapping_as_read(use) else use.step
        if claim and (is_unfilled or use.concept_id in targets[key.code]):
            earlier = use.earlier_id, use.earlier_source_id
        elif filling and _is_fillable(use, after.standing):
            claim, earlier = filling, held
        else:
            return Move(use, *held, claim)
        concept_id, source_id = earlier
        if decision and claim not in undone:
            concept_id, source_id = decision.target.concept_id, local_ids.get(decision.key, source_id)
        keeps_source = not has_source_column or (use.source_concept_id and not has_our_source)
        return Move(use, concept_id, use.source_concept_id if keeps_source else source_id, claim)

    moves = [it for it in map(move, usage.uses) if it.changes_rows or it.step != it.use.step]
    if (moves and not filling) or view_obstacle(warehouse):
        refuse_unsafe_backfill(warehouse)  # The table may have been built anew since, or be in the midst of that.
    if replaced := [it.use for it in moves if filling and it.step == filling and it.use.concept_id and it.changes_rows]:
        log.warning(
            "The backfill replaces a concept that is no valid LOINC in %d result(s), such as %d for %s. "
            "`map-labs undo` gives it back.",
            *(sum(use.n_rows for use in replaced), replaced[0].concept_id, replaced[0].key),
        )
    return Backfill(moves, sorted(before.backfills & undone))


def write_backfill(writer: Writer, backfill: Backfill) -> None:
    """A row is recorded before it is filled, and its record goes only after it has got back what it had."""
    warehouse = writer.warehouse
    writer.create(BACKFILLED)
    record = portable(warehouse.db, warehouse.results.name(BACKFILLED))
    if backfill.moves:
        spelled = warehouse.columns("measurement")
        with (
            writer.staged(_arrow(backfill.moves)) as moves,
            writer.staged(
                warehouse.render(
                    "omop/writeback/moved_rows", moves=moves, backfilled=record, **stored_tables(warehouse)
                )
            ) as moved,
        ):
            ended, new, values = (
                warehouse.render(f"omop/writeback/{name}", moved=moved, spelled=spelled)
                for name in ("ended_claims", "new_claims", "new_concepts")
            )
            of_record = {"table": record, "key": _BACKFILLED_KEY}
            writer.execute("common/writeback/delete_matching", rows=ended, **of_record)
            writer.execute("common/writeback/insert_absent", rows=new, columns=list(BACKFILLED.schema), **of_record)
            writer.execute(
                "common/writeback/update_from",
                table=portable(warehouse.db, warehouse.table("measurement")),
                rows=values,
                key=[spelled["measurement_id"]],
                columns=[spelled[name] for name in _FILLED if name in spelled],
            )
    if backfill.undone:
        writer.execute("common/delete_rows", table=record, where={"step": backfill.undone})


def _is_fillable(use: Use, standing: Standing) -> bool:
    decision = standing.mapping(use.key)
    if not (decision and use.lacks_loinc):
        return False
    return not use.concept_id or (decision.may_replace and decision.target.concept_id != use.concept_id)


def _arrow(moves: list[Move]) -> pa.Table:
    """Groups that differ only in their stored unit move alike, and must arrive once."""
    rows = dict.fromkeys(
        (*use.key, use.concept_id, use.source_concept_id, use.step, use.earlier_id, use.earlier_source_id, *new)
        for use, *new in moves
    )
    return pa.table(list(zip(*rows, strict=True)), _MOVES)
