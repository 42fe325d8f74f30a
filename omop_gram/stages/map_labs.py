"""Proposes LOINC codes for the lab codes that have none."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from omop_gram import files
from omop_gram.errors import InputError
from omop_gram.labs import usagi
from omop_gram.labs.catalogue import Catalogue, read_loinc_table
from omop_gram.labs.codes import KEY, read_codes
from omop_gram.labs.fitted import Fitted
from omop_gram.labs.knowledge import Knowledge, index_names
from omop_gram.labs.panels import with_panels
from omop_gram.labs.proposals import propose
from omop_gram.labs.ranking import Ranker, in_order
from omop_gram.labs.reference import read_reference
from omop_gram.labs.units import read_unit
from omop_gram.progress import step
from omop_gram.report.review_page import write_review_page
from omop_gram.stages.extract import ensure_labs, ensure_panels
from omop_gram.warehouse import Warehouse, ledger
from omop_gram.warehouse.loinc import LAB_CANDIDATE, read_ontology, read_vocabulary
from omop_gram.warehouse.staged import LAB_AGGREGATE, LAB_PANEL

log = logging.getLogger(__name__)

File = str | Path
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
        volume = usagi.volume(self.codes)
        shares = volume.groupby(self.codes.status).sum() / max(volume.sum(), 1)
        counts = self.codes.status.value_counts()
        table = [
            {"status": s, "codes": int(counts.get(s, 0)), "share_of_results": float(shares.get(s, 0))} for s in STATUSES
        ]
        return {"codes": len(self.codes), "statuses": table, "written": self.written}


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

    `codes` takes the place of `lab_aggregate`. `candidates`, `review` (for Usagi) and `page` are files to write.
    """
    outputs = {
        name: str(path) for name, path in (("candidates", candidates), ("review", review), ("page", page)) if path
    }
    refuse_overwriting([codes, loinc, *_listed(reference)], list(outputs.values()))
    with warehouse.results.run("map-labs") as run:
        if not codes:
            ensure_panels(warehouse)
        table = local_codes(warehouse, codes)
        ranker = make_ranker(warehouse, table, loinc, reference, fitted)
        rows = np.flatnonzero(~table.is_mapped & ~table.is_dismissed)
        ranked = _without_rejected(ranker, ranker.rank(rows), ledger.decisions(warehouse))
        if not codes:
            ranked = with_panels(ranker, ranked, warehouse.results.read(LAB_PANEL))
        proposals = propose(ranker, rows, ranked)
        result = MappedLabs(_with_statuses(table, proposals), proposals, outputs)
        if review:
            usagi.write_usagi(result.proposed_codes, proposals, review)
        if candidates:
            files.write_csv(proposals[[*proposals.columns[1:], "source"]], candidates)
        if page:
            write_review_page(result.proposed_codes, proposals, Path(page))
        run.replace(LAB_CANDIDATE, proposals)
    return result


def local_codes(warehouse: Warehouse, codes: File | None) -> pd.DataFrame:
    """The file's or the warehouse's codes, with what has been decided about them: `is_mapped` or `is_dismissed`."""
    if codes:
        table = read_codes(codes).assign(concept_id=0)
    else:
        ensure_labs(warehouse)
        table = warehouse.results.read(LAB_AGGREGATE).sort_values(KEY, ignore_index=True)
    decisions = ledger.decisions(warehouse)
    # A decision about one unit goes before one about every unit.
    decided = _decided(table, decisions[decisions.decision != "rejected"]).drop_duplicates("row").set_index("row")
    decided = decided.reindex(table.index)
    approved = decided.decision == "approved"
    table["loinc"] = table.loinc.astype(object).fillna("").mask(approved, decided.loinc)
    is_mapped = approved | (table.loinc != "") | (table.concept_id.fillna(0) != 0)
    return table.assign(is_mapped=is_mapped.astype(bool), is_dismissed=(decided.decision == "no_match") & ~is_mapped)


def make_ranker(
    warehouse: Warehouse, codes: pd.DataFrame, loinc: File | None, reference: File | Sequence[File], fitted: File | None
) -> Ranker:
    weights = Fitted.read(fitted)
    references = [weights.reference, *map(read_reference, _listed(reference))]
    with step("Indexing LOINC"):
        vocabulary = read_vocabulary(warehouse)
        if loinc:
            vocabulary = vocabulary.completed_by(read_loinc_table(loinc))
        elif vocabulary.concepts.empty:
            vocabulary = read_ontology(warehouse)
        if vocabulary.concepts.empty:
            raise InputError(
                f"{warehouse.db.location} holds no LOINC codes to map to. Load an Athena vocabulary with "
                "`omop-gram load`, check --vocabulary-schema, or give LOINC's own table with --loinc Loinc.csv."
            )
        catalogue = Catalogue(vocabulary)
        knowledge = Knowledge(index_names(catalogue, weights.popularity), references, weights.popularity)
    if unknown := int(((codes.loinc != "") & (catalogue.find(codes.loinc) < 0)).sum()):
        log.warning(
            "%d codes are mapped to a LOINC code that is not valid here. They teach the ranker nothing.", unknown
        )
    return Ranker(knowledge, weights, codes)


def refuse_overwriting(inputs: Sequence[File | None], outputs: Sequence[File | None]) -> None:
    taken = {Path(path).resolve() for path in inputs if path}
    for path in filter(None, outputs):
        if Path(path).resolve() in taken:
            raise InputError(f"{path} is given twice, and would be overwritten. Choose another name for the output.")
        taken.add(Path(path).resolve())


def _listed(paths: File | Sequence[File]) -> list[File]:
    return [paths] if isinstance(paths, str | Path) else list(paths)


def _decided(codes: pd.DataFrame, decisions: pd.DataFrame) -> pd.DataFrame:
    """The decisions that apply to each row, those for its own unit first."""
    keys = codes[KEY].astype(str).assign(row=np.arange(len(codes)))
    every_unit = decisions.unit.isna()
    own = keys.merge(decisions[~every_unit].astype({"unit": str}))
    return pd.concat([own, keys.merge(decisions[every_unit].drop(columns="unit"))])


def _without_rejected(ranker: Ranker, ranked: pd.DataFrame, decisions: pd.DataFrame) -> pd.DataFrame:
    """The others keep their probabilities: a rejection makes no runner-up confident."""
    rejected = _decided(ranker.site.table, decisions[decisions.decision == "rejected"])
    pairs = pd.MultiIndex.from_arrays([rejected.row, ranker.knowledge.catalogue.find(rejected.loinc)])
    gone = pd.MultiIndex.from_frame(ranked[["row", "concept"]]).isin(pairs)
    lost = (
        (ranked.probability * gone)
        .groupby([ranked.row, ranker.evidence.ids["family"][ranked.concept]])
        .transform("sum")
    )
    return in_order(ranked.assign(family_probability=ranked.family_probability - lost)[~gone])


def _with_statuses(codes: pd.DataFrame, proposals: pd.DataFrame) -> pd.DataFrame:
    first = proposals.loc[proposals["rank"] == 1, [*KEY, "ucum", "status", "loinc", "probability"]]
    table = codes.merge(first.rename(columns={"loinc": "proposed_loinc"}), how="left", on=KEY)
    table["status"] = table.status.fillna(table.is_mapped.map({True: "mapped", False: "no_match"}))
    table["ucum"] = table.ucum.fillna(table.unit.map(lambda spelling: read_unit(spelling).ucum))
    return table.drop(columns=["is_mapped", "is_dismissed"])
