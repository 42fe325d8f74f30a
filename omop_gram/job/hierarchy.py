"""Builds every diagnosis code's ancestors, and keeps `code_ancestor` up to date for the stages that read it."""

import logging
from dataclasses import dataclass
from functools import partial
from typing import Any, get_args

import pandas as pd

from omop_gram.errors import InputError
from omop_gram.job import source_sizes
from omop_gram.job.extraction import available_parts, ensure_visits, forget_visits
from omop_gram.progress import step
from omop_gram.terminology import icd
from omop_gram.terminology.ccs import Ccs
from omop_gram.terminology.placing import NOT_PLACED, OWN_ANCESTORS, Kind, place_codes
from omop_gram.warehouse import Run, Warehouse
from omop_gram.warehouse.results import freshness
from omop_gram.warehouse.results.tables.extraction import CCS_SOURCE, CODE_ANCESTOR, CODE_COVERAGE, VISIT_CODE
from omop_gram.warehouse.schemas import columns

log = logging.getLogger(__name__)

LEAST_ICD_COVERAGE = 0.8  # Below this the codes are probably not what they were taken for.
_CODE_USE = columns(text="vocabulary_id code", integer="year n_rows")


class NoHierarchyError(InputError):
    """There are no diagnoses, or too few of them reach CCS. Only what needs the hierarchy has to stop."""


@dataclass(frozen=True)
class BuiltHierarchy:
    code_ancestor: pd.DataFrame
    code_use: pd.DataFrame  # One row per code and year, with how it was placed.

    @property
    def coverage(self) -> pd.DataFrame:
        return _counted(self.code_use, ["vocabulary_id", "placement", "year"])

    @property
    def icd_coverage(self) -> float | None:
        """The share of ICD-coded rows that reach a CCS node."""
        use = self.code_use[self.code_use.vocabulary_id.isin(icd.REVISIONS)]
        return float(_share_in_ccs(use)) if len(use) else None

    @property
    def unplaced(self) -> pd.DataFrame:
        use = self.code_use[self.code_use.placement == NOT_PLACED]
        rows = use.groupby(["vocabulary_id", "code"], as_index=False).n_rows.sum()
        return rows.sort_values("n_rows", ascending=False, kind="stable", ignore_index=True)

    def summary(self) -> dict[str, Any]:
        by_year = {str(year): _share_in_ccs(use) for year, use in self.code_use.groupby("year")}
        return {
            "icd_coverage": self.icd_coverage,
            "placements": _counted(self.code_use, ["vocabulary_id", "placement"]),
            "years_below_99_percent": {year: share for year, share in by_year.items() if share < 0.99}
            if self.icd_coverage
            else {},
            "commonest_unplaced": self.unplaced.head(10),
        }


def ensure_hierarchy(warehouse: Warehouse, kind: Kind = "ccs") -> pd.DataFrame:
    """Brings the visits up to date and returns their codes' ancestors. Only CCS is kept in `code_ancestor`."""
    if kind not in get_args(Kind):
        raise InputError(f"Unknown hierarchy {kind!r}. Known ones: {', '.join(get_args(Kind))}.")
    with warehouse.results.run("build-ccs"):
        return warehouse.results.once(f"{kind} hierarchy", partial(_refresh, warehouse, kind))


def refresh_hierarchy(warehouse: Warehouse) -> None:
    """Brings the visits and the hierarchy up to date, for a stage that can do without them."""

    def refresh() -> None:
        try:
            if _has_diagnoses(warehouse):
                ensure_hierarchy(warehouse)
        except NoHierarchyError as error:
            log.warning("The hierarchy is not rebuilt. %s", error)

    warehouse.results.once("hierarchy if possible", refresh)


def _has_diagnoses(warehouse: Warehouse) -> bool:
    """A warehouse may have the tables, and use them for lab results alone."""
    if "visits" not in available_parts(warehouse):
        if any(guard.accepting for guard in source_sizes.guards(warehouse)):
            forget_visits(warehouse)
        return False
    ensure_visits(warehouse)
    return bool(warehouse.results.db.count("common/row_count", table=warehouse.results.name(VISIT_CODE)))


def _refresh(warehouse: Warehouse, kind: Kind) -> pd.DataFrame:
    with warehouse.results.run("build-ccs") as run:
        ahrq = warehouse.results.read(CCS_SOURCE).sort_values(["vocabulary_id", "code"])
        built = build_hierarchy(warehouse, kind, ahrq)
        if kind == "ccs":
            store_hierarchy(warehouse, run, built)
        elif built.code_ancestor.empty:
            raise InputError(f"No diagnosis has ancestors in the {kind} hierarchy. Is concept_ancestor loaded?")
    return built.code_ancestor


def build_hierarchy(warehouse: Warehouse, kind: Kind, ahrq: pd.DataFrame) -> BuiltHierarchy:
    ensure_visits(warehouse)
    with step("Placing codes in the hierarchy"):
        use = warehouse.results.query("common/diagnoses/code_use", _CODE_USE, visit_code=VISIT_CODE).to_pandas()
        if use.empty:
            raise NoHierarchyError("No diagnosis was read as ICD or SNOMED. `omop-gram extract` gives the reasons.")
        codes = list(zip(use.vocabulary_id.tolist(), use.code.tolist(), strict=True))
        hierarchy = place_codes(sorted(set(codes)), kind, Ccs(ahrq), warehouse.layout.relatives)
    built = BuiltHierarchy(hierarchy.ancestors, use.assign(placement=[hierarchy.placements[code] for code in codes]))
    if kind == "ccs":
        _judge(built)
    return built


def _judge(built: BuiltHierarchy) -> None:
    use, coverage, unplaced = built.code_use, built.icd_coverage, built.unplaced
    is_mostly_icd = 10 * use.n_rows[use.vocabulary_id.isin(icd.REVISIONS)].sum() >= use.n_rows.sum()
    if coverage is not None and coverage < LEAST_ICD_COVERAGE and is_mostly_icd:
        raise NoHierarchyError(
            f"Only {coverage:.0%} of the ICD-coded diagnoses reach a CCS category, and {LEAST_ICD_COVERAGE:.0%} are "
            f"needed. Are these ICD-9-CM or ICD-10-CM, with their leading zeros: {', '.join(unplaced.code[:5])}?"
        )
    if own := use.n_rows[use.placement == OWN_ANCESTORS].sum():
        log.warning("%d diagnoses have no way to CCS, and use their ancestors in the warehouse's terminology.", own)
    if len(unplaced):
        log.warning(
            "%d codes, on %.1f%% of the diagnoses, have no ancestors in CCS or in the warehouse's terminology. "
            "The model learns each of them on its own.",
            len(unplaced),
            100 * unplaced.n_rows.sum() / use.n_rows.sum(),
        )


def store_hierarchy(warehouse: Warehouse, run: Run, built: BuiltHierarchy) -> None:
    coverage = built.coverage
    current = freshness.fingerprint(*map(freshness.frame_checksum, (built.code_ancestor, coverage)))
    if not freshness.is_fresh(warehouse.results, "hierarchy", current, CODE_ANCESTOR, CODE_COVERAGE):
        run.replace(CODE_ANCESTOR, built.code_ancestor)
        run.replace(CODE_COVERAGE, coverage)
        freshness.record(run, "hierarchy", current)


def _counted(use: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    return use.groupby(by, as_index=False).agg(n_codes=("code", "nunique"), n_rows=("n_rows", "sum"))


def _share_in_ccs(use: pd.DataFrame) -> float:
    return use.n_rows[use.placement.str.startswith("CCS")].sum() / use.n_rows.sum()
