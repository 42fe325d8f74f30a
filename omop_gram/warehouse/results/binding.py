"""A results schema belongs to one CDM. With another, its ledger would be replayed into the wrong hospital's tables."""

import json
from typing import NamedTuple

import pandas as pd

from omop_gram.db import Database
from omop_gram.errors import InputError

_WRITING_BACK = ["map-labs apply", "map-labs backfill"]


class Cdm(NamedTuple):
    """Where a CDM is, as seen from its results. So a database that holds both can be renamed, copied or restored."""

    cdm_schema: str
    cdm_database: str  # Empty if the results are in the same one.

    def __str__(self) -> str:
        return f"the schema {self.cdm_schema}" + (f" of {self.cdm_database}" if self.cdm_database else "")


class CdmLocation(NamedTuple):
    """Where the settings say that the CDM is."""

    db: Database
    schema: tuple[str, ...]

    def seen_from(self, results_db: Database) -> Cdm:
        is_own_catalog = self.schema[:-1] == self.db.default_schema[:-1]
        name = ".".join(self.schema[-1:] if is_own_catalog else self.schema)
        return Cdm(name, "" if self.db.address == results_db.address else self.db.address)

    def of_first_release(self, runs: pd.DataFrame) -> CdmLocation:
        """Format 1 stored no binding, but its runs name their schema. Those that wrote the ledger count most."""
        done = runs[(runs.status == "done") & (runs.command != "load")]
        if done.empty:
            return self
        last = done.assign(wrote=done.command.isin(_WRITING_BACK)).sort_values(["wrote", "run_id"]).iloc[-1]
        return CdmLocation(self.db, self.db.schema_path(json.loads(last.settings).get("cdm_schema")))


def refuse_another(bound: Cdm, current: Cdm, results_schema: str) -> None:
    if (bound.cdm_schema.lower(), bound.cdm_database) != (current.cdm_schema.lower(), current.cdm_database):
        raise InputError(
            f"The results schema {results_schema} belongs to the CDM in {bound}, not to that in {current}. Check "
            "--dsn and --cdm-schema, or give this CDM its own --results-schema. If the same CDM has only moved, "
            "run `omop-gram rebind`."
        )
