"""What a write-back did, or would do."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import pandas as pd

from omop_gram.labs.review.decisions import Decision
from omop_gram.warehouse.writeback.plan import Plan


@dataclass(frozen=True)
class WrittenBack:
    plan: Plan = field(repr=False)
    run_id: int
    dry_run: bool
    script: object = None
    figures: dict[str, Any] = field(default_factory=dict)

    def with_figures(self, **figures: Any) -> WrittenBack:
        return replace(self, figures=figures)

    @property
    def changed(self) -> bool:
        """Whether there was anything to do."""
        return bool(self.plan)

    @property
    def measurements_changed(self) -> int:
        """How many rows of `measurement` itself change."""
        return self.plan.backfill.n_changed

    @property
    def results_remapped(self) -> int:
        """How many results gain, lose or change their approved target, as `mapped_measurement` shows."""
        return sum(
            use.n_rows
            for use in self.plan.usage.uses
            for was, new in [(self.plan.before.mapping_as_read(use), self.plan.after.standing.mapping(use.key))]
            if (was and was.target) != (new and new.target)
        )

    @cached_property
    def tables(self) -> pd.DataFrame:
        counts = [(it.table, len(it.added), len(it.updated), len(it.removed)) for it in self.plan.changes if it]
        if self.measurements_changed:
            counts.append(("measurement", 0, self.measurements_changed, 0))
        frame = pd.DataFrame(counts, columns=["table", "added", "updated", "removed"])
        return frame.groupby("table", sort=False, as_index=False).sum()

    @cached_property
    def mappings(self) -> pd.DataFrame:
        """One row for each code and unit whose mapping differs from before."""
        before, after = self.plan.before.standing.approved, self.plan.after.standing.approved
        rows = [
            (key.source, key.code, "(every)" if key.unit is None else key.unit, _target(was), _target(new))
            for key in before | after
            for was, new in [(before.get(key), after.get(key))]
            if (was and was.target) != (new and new.target)
        ]
        return pd.DataFrame(rows, columns=["source", "code", "unit", "before", "after"])

    @cached_property
    def to_review(self) -> pd.DataFrame:
        """Approvals that are on hold, since their target has no sure successor or their results have other units."""
        held = [(*it.key, it.name, it.evidence) for it in self.plan.after.standing.on_hold]
        return pd.DataFrame(held, columns=["source", "code", "unit", "name", "cause"])

    def summary(self) -> dict[str, Any]:
        status = "dry run" if self.dry_run else "script written" if self.script else "done"
        return {
            "status": status if self.changed else "nothing to change",
            "run_id": self.run_id or None,
            "script": self.script,
            **self.figures,
            "mappings_changed": len(self.mappings),
            "mappings_in_force": len(self.plan.after.standing.approved),
            "results_remapped": self.results_remapped,
            "measurements_changed": self.measurements_changed,
            "tables": self.tables,
            "difference": self.mappings if self.dry_run else None,
            "to_review": self.to_review,
        }


def _target(decision: Decision | None) -> str:
    return f"{decision.target} {decision.target_name}".strip() if decision else ""
