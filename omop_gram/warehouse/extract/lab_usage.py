"""How the warehouse's results use lab codes, units and concepts."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from omop_gram.db import TableName
from omop_gram.labs.review.decisions import Key
from omop_gram.warehouse.connection import Warehouse
from omop_gram.warehouse.results.declaration import tuples
from omop_gram.warehouse.schemas import columns


class Use(NamedTuple):
    """A group of results that are alike in all that write-back looks at."""

    key: Key
    stored_unit: str
    n_rows: int
    concept_id: int | None
    source_concept_id: int | None
    lacks_loinc: int  # 1 if they are unmapped, or mapped to anything but a valid standard LOINC concept.
    # The step that backfilled them, and what they held before it.
    step: int | None = None
    earlier_id: int | None = None
    earlier_source_id: int | None = None


@dataclass(frozen=True)
class Usage:
    uses: list[Use]

    @classmethod
    def read(cls, warehouse: Warehouse, backfilled: TableName | None = None) -> Usage:
        """`backfilled` is the table of backfilled rows, if those are to be told apart."""
        of_claim = "step earlier_id earlier_source_id" if backfilled else ""
        schema = columns(
            text="source code unit stored_unit", integer=f"n_rows concept_id source_concept_id lacks_loinc {of_claim}"
        )
        template = f"{warehouse.layout}/writeback/code_use"
        found = warehouse.query(
            template, schema, lookup=warehouse.layout.key_lookup(warehouse.declared), backfilled=backfilled
        )
        return cls([Use(Key(*row[:3]), *row[3:]) for row in tuples(found)])

    @cached_property
    def n_rows(self) -> Counter[Key]:
        n_rows: Counter[Key] = Counter()
        for use in self.uses:
            if use.key.code:
                n_rows[use.key] += use.n_rows
        return n_rows

    @property
    def readings(self) -> dict[Key, set[str]]:
        """For each key by the unit as it is stored, the units that its results are read in."""
        readings = defaultdict(set)
        for use in self.uses:
            readings[use.key._replace(unit=use.stored_unit)].add(use.key.unit or "")
        return dict(readings)

    @property
    def concept_ids(self) -> set[int]:
        """Those that results point to, as their concept or their source concept."""
        return {it for use in self.uses for it in (use.concept_id, use.source_concept_id) if it}
