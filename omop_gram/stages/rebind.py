"""Tells a results schema that its CDM has moved."""

from dataclasses import dataclass
from typing import Any

from omop_gram.job.extraction import available_parts
from omop_gram.warehouse import Warehouse
from omop_gram.warehouse.results.binding import Cdm


@dataclass(frozen=True)
class Rebound:
    before: Cdm | None
    after: Cdm

    def summary(self) -> dict[str, Any]:
        return {"was_bound_to": self.before and str(self.before), "is_bound_to": str(self.after)}


def rebind(warehouse: Warehouse) -> Rebound:
    """Binds the results schema, with its ledger, to the CDM that the settings now name.

    It is for the same CDM in a new place. Another CDM needs a results schema of its own.

        with omop_gram.connect(dsn, cdm_schema="cdm_2027") as warehouse:
            omop_gram.rebind(warehouse)
    """
    results = warehouse.results
    with results.run("rebind"):
        available_parts(warehouse)  # Refuses a schema that holds no CDM.
        before = results.bound_cdm()
        results.bind()
    return Rebound(before, results.cdm)
