"""Proposes LOINC codes for the lab codes whose results do not all have a valid one."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from omop_gram import files
from omop_gram.files.protection import refuse_overwriting
from omop_gram.job.extraction import ensure_panels
from omop_gram.labs.codes import KEY
from omop_gram.labs.ranking.proposals import propose
from omop_gram.labs.review import usagi
from omop_gram.labs.units.spelling import read_unit
from omop_gram.report.review_page import write_review_page
from omop_gram.warehouse import Warehouse
from omop_gram.warehouse.extract.local_codes import File, decided_rows, listed, local_codes, make_ranker
from omop_gram.warehouse.results.tables.extraction import LAB_PANEL
from omop_gram.warehouse.results.tables.mapping import LAB_CANDIDATE
from omop_gram.warehouse.writeback import ledger

STATUSES = ["mapped", "confident", "review", "no_match"]


@dataclass(frozen=True)
class MappedLabs:
    codes: pd.DataFrame  # Every code, with its `status`, and its `proposed_loinc` and that one's `probability`.
    candidates: pd.DataFrame
    written: dict[str, str]

    @property
    def proposed_codes(self) -> pd.DataFrame:
        """The codes that were ranked: those without a mapping or a decision."""
        return self.codes.merge(self.candidates[KEY].drop_duplicates())

    def summary(self) -> dict[str, Any]:
        codes, volume = self.codes, usagi.volume(self.codes)
        n_open = (codes.n_missing + codes.n_misfiled).where(codes.shortfall != "", volume)
        by_status = pd.concat([n_open.set_axis(codes.status), pd.Series({"mapped": (volume - n_open).sum()})])
        shares = by_status.groupby(level=0).sum() / max(volume.sum(), 1)
        proposed = self.proposed_codes
        counts = self.codes.status.value_counts()
        table = [
            {"status": s, "codes": int(counts.get(s, 0)), "share_of_results": float(shares.get(s, 0))} for s in STATUSES
        ]
        return {
            "codes": len(codes),
            "statuses": table,
            "partly_mapped_codes": int((proposed.n_missing > 0).sum()),
            "codes_with_deprecated_local_or_non_loinc_concepts": int((proposed.n_misfiled > 0).sum()),
            "written": self.written,
        }


def map_labs(
    warehouse: Warehouse,
    *,
    codes: File | None = None,
    loinc: File | None = None,
    reference: File | Sequence[File] = (),
    candidates: File | None = None,
    review: File | None = None,
    page: File | None = None,
    fitted: File | None = None,
) -> MappedLabs:
    """Ranks LOINC codes for each unmapped code, and stores them in `lab_candidate`. No mapping is changed.

    `codes` is a file to read in place of the warehouse's codes, and `loinc` is LOINC's own table. `reference` adds
    other sites' figures from `export_reference`, and `fitted` is a folder of weights to replace those that ship.
    `candidates` (CSV), `review` (for Usagi) and `page` (HTML) are files to write.

        candidates = omop_gram.map_labs(warehouse, loinc="Loinc.csv", review="review.csv").candidates
    """
    wanted = {"candidates": candidates, "review": review, "page": page}
    outputs = {name: str(path) for name, path in wanted.items() if path}
    refuse_overwriting([codes, loinc, fitted, *listed(reference)], list(outputs.values()))
    with warehouse.results.run("map-labs") as run:
        if not codes:
            ensure_panels(warehouse)
        decisions = ledger.decisions(warehouse)
        table = local_codes(warehouse, codes, decisions)
        ranker = make_ranker(warehouse, table, loinc, reference, fitted).learn()
        rejected = decided_rows(table, decisions[decisions.decision == "rejected"])
        proposals = propose(ranker, rejected, None if codes else warehouse.results.read(LAB_PANEL))
        result = MappedLabs(_with_statuses(table, proposals), proposals, outputs)
        if review:
            usagi.write_usagi(result.proposed_codes, proposals, review, warehouse.settings.encoding)
        if candidates:
            files.write_csv(proposals[[*proposals.columns[1:], "source"]], candidates)
        if page:
            write_review_page(result.proposed_codes, proposals, Path(page))
        run.replace(LAB_CANDIDATE, proposals)
    return result


def _with_statuses(codes: pd.DataFrame, proposals: pd.DataFrame) -> pd.DataFrame:
    first = proposals.loc[proposals["rank"] == 1, [*KEY, "ucum", "status", "loinc", "probability"]]
    table = codes.merge(first.rename(columns={"loinc": "proposed_loinc"}), how="left", on=KEY)
    table["status"] = table.status.fillna(table.is_mapped.map({True: "mapped", False: "no_match"}))
    table["ucum"] = table.ucum.fillna(table.unit.map(lambda spelling: read_unit(spelling).ucum))
    return table.drop(columns=["is_mapped", "is_dismissed"])
