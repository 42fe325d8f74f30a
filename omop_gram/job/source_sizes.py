"""Keeps the scheduled job from publishing out of half-loaded tables, by comparing their sizes with the last run's."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial

import pandas as pd

from omop_gram.errors import OmopGramError, UnreachableError
from omop_gram.warehouse.connection import Warehouse
from omop_gram.warehouse.results.tables.extraction import LAB_AGGREGATE, PATIENT, PATIENT_PERIOD, ROW_COUNT, VISIT_CODE
from omop_gram.warehouse.results.tables.job import SOURCE_SIZE
from omop_gram.warehouse.results.tables.runs import RUN
from omop_gram.warehouse.schemas import columns

log = logging.getLogger(__name__)

READABLE_DIAGNOSES = "diagnoses with a code"

# Corrections remove up to this share of a table, or this many rows of a small one.
CORRECTED_SHARE, CORRECTED_ROWS = 0.05, 5

# Columns that can lose their values while the table stays about as long.
_WATCHED = {"measurement": "value_as_number", "observation_fact": "nval_num", "patient_dimension": "death_date"}
_SIZE = columns(integer="n_rows n_filled")
_STORED = columns(integer="n_people n_deaths n_periods n_visits")


class ShrunkError(OmopGramError):
    """Worth another run once the ETL has finished, but not within seconds."""

    exit_status = UnreachableError.exit_status


@dataclass
class Guard:
    warehouse: Warehouse
    last: Mapping[str, int]
    accepting: bool
    sizes: dict[str, int] = field(default_factory=dict)

    def check(self, parts: Iterable[str], counted: Mapping[str, int] = {}) -> None:
        """Measures the tables of `parts`, and judges them with the sizes that the caller has `counted`."""
        tables = dict.fromkeys(table for part in parts for table in tables_of(self.warehouse, part))
        sizes = {source: size for table in tables for source, size in _measured(self.warehouse, table).items()}
        sizes |= counted
        losses = [
            f"{source} went from {self.last[source]:,} to {size:,} rows"
            for source, size in sizes.items()
            if has_shrunk(self.last.get(source, 0), size) and size != self.sizes.get(source)
        ]
        if losses and not self.accepting:
            raise ShrunkError(
                f"The warehouse looks half loaded: {'; '.join(losses)}. The last good results are kept. "
                "Run again when the load is complete or, if this is meant, once with `run --accept-shrinkage`."
            )
        if losses:
            log.warning("Accepted as meant: %s.", "; ".join(losses))
        self.sizes |= sizes

    def keep(self) -> None:
        """Makes this run's sizes the ones that the next is compared with."""
        _store(self.warehouse, {**self.last, **self.sizes})


def has_shrunk(before: int, now: int) -> bool:
    return before - now > max(CORRECTED_SHARE * before, min(CORRECTED_ROWS, before / 2))


def tables_of(warehouse: Warehouse, part: str) -> list[str]:
    return warehouse.layout.sources[part].split()


def guards(warehouse: Warehouse) -> list[Guard]:
    """Those of the run under way. A command run by hand has none."""
    return warehouse.results.once("guards", list[Guard])


def start_guarding(warehouse: Warehouse, *, accepting: bool) -> Guard:
    """For the rest of the run under way."""
    stored = dict(warehouse.results.read(SOURCE_SIZE).to_numpy().tolist())
    guard = Guard(warehouse, stored or _implied_by_results(warehouse), accepting)
    guards(warehouse).append(guard)
    return guard


def before_extracting(warehouse: Warehouse, part: str, counted: Mapping[str, int] = {}) -> None:
    """Checks again, since a reload can begin in mid-job. A command run by hand is not held back."""
    results = warehouse.results
    for guard in guards(warehouse):
        guard.check([part], counted)
    if not results.exists(SOURCE_SIZE) and len(results.read(RUN, command="run", status="done")):
        # An earlier release ran the job, and the only record of its sources is about to be replaced.
        _store(warehouse, _implied_by_results(warehouse))


def cohort_sizes(warehouse: Warehouse, cohort_ids: Iterable[int], table: str) -> dict[str, int]:
    """The table may be named with its schema. If it is gone, its cohorts are empty."""
    schema, _, name = table.rpartition(".")
    listed = warehouse.db.tables(warehouse.db.schema_path(schema) if schema else warehouse.cdm_schema)
    stored = next((found for found in listed if found.name.lower() == name.lower()), None)
    names = listed[stored] if stored else {}
    column = next((column for column in names if column.lower() == "cohort_definition_id"), None)
    size = partial(warehouse.count, "common/cohort_size", cohort=stored, column=column)
    return {f"cohort {number} in {table}": size(id=number) if column else 0 for number in cohort_ids}


def _store(warehouse: Warehouse, sizes: Mapping[str, int]) -> None:
    rows = pd.DataFrame(sorted(sizes.items()), columns=SOURCE_SIZE.schema.names)
    warehouse.results.write(SOURCE_SIZE, rows, replacing={})


def _measured(warehouse: Warehouse, table: str) -> dict[str, int]:
    """A table that is gone has no rows."""
    column, ours = _WATCHED.get(table), warehouse.layout.our_marks
    (size,) = warehouse.query("common/source_size", _SIZE, table=table, column=column, **ours).to_pylist()
    return {table: size["n_rows"]} | ({f"{table}.{column}": size["n_filled"]} if column else {})


def _implied_by_results(warehouse: Warehouse) -> dict[str, int]:
    """Where no run has recorded the sizes: how large the sources were at least, at the last extraction."""
    results = warehouse.results
    counts = results.read(ROW_COUNT)
    by_part = counts.groupby(["source_table", "part"]).n_rows.sum()
    sizes = {str(table): int(size) for table, size in by_part.groupby("source_table").max().items()}
    sizes[READABLE_DIAGNOSES] = int(counts.n_rows[(counts.part == "visits") & counts.kept].sum())
    n_numbers = int(results.read(LAB_AGGREGATE).n_results.sum())
    sizes |= {f"{table}.{_WATCHED[table]}": n_numbers for table in tables_of(warehouse, "labs")}
    if results.exists(PATIENT):
        staged = {table.name: table for table in (PATIENT, PATIENT_PERIOD, VISIT_CODE)}
        (stored,) = results.query("common/diagnoses/stored_count", _STORED, **staged).to_pylist()
        sizes |= dict.fromkeys(("person", "patient_dimension"), stored["n_people"])
        sizes |= dict.fromkeys(("visit_occurrence", "visit_dimension"), stored["n_visits"])
        sizes["death"] = stored["n_deaths"]
        # Without recorded periods, the stored ones may have been derived from the visits.
        if _measured(warehouse, "observation_period")["observation_period"]:
            sizes["observation_period"] = stored["n_periods"]
    ours = {READABLE_DIAGNOSES, *(table for part in warehouse.layout.sources for table in tables_of(warehouse, part))}
    return {source: size for source, size in sizes.items() if source.partition(".")[0] in ours}
