"""Aggregates lab results inside the warehouse, in either layout. No patient's row leaves it."""

import math
import re
from functools import cached_property

import pandas as pd

from omop_gram.hierarchy import icd
from omop_gram.settings import prefixes
from omop_gram.warehouse import freshness
from omop_gram.warehouse.connection import Warehouse
from omop_gram.warehouse.results import as_frame
from omop_gram.warehouse.schemas import columns
from omop_gram.warehouse.staged import LAB_PANEL, PERCENTILE_COLUMNS, PERCENTILES

KEY = ["source", "code", "unit"]
NEEDS = {"omop": ("measurement", "measurement_source_value"), "i2b2": ("observation_fact", "concept_cd")}

# Pairs of tests grow with the square of a panel, so they are counted among a sample of patients.
PANEL_SAMPLE_ROWS, PANEL_SAMPLE_SHARE, PANEL_BUCKETS = 200_000, 0.02, 9973
LARGEST_PANEL, PARTNERS = 120, 30

_NOT_LABS = re.compile(r"ICD|DX|DEM|PHI|NDC|RX|MED|CPT|HCPCS|DRG", re.IGNORECASE)
_COUNTS = "n_rows n_results n_censored n_sentinels n_text n_timed n_day n_below n_above"
_RESULT_COUNT = columns(text="source code unit", integer=f"concept_id {_COUNTS}", number="range_low range_high")
_PATIENT_COUNT = columns(text="source code unit", integer="n_patients n_visits")
_DISTRIBUTION = columns(
    text="source code unit",
    integer="n_kept",
    number="mean sd minimum maximum " + " ".join(PERCENTILE_COLUMNS),
    integers="bins bin_counts",
)
_READ = "source code unit concept_id person_id visit_id taken_on taken_at value is_censored has_text is_below is_above"


class LabResults:
    def __init__(self, warehouse: Warehouse) -> None:
        warehouse.require(*NEEDS[warehouse.layout])
        self.warehouse = warehouse
        self.source_table = NEEDS[warehouse.layout][0]
        self.issuers: list[str] = []
        if warehouse.layout == "omop" and warehouse.has("concept"):
            found = warehouse.query("omop/lab_issuer", columns(text="vocabulary_id"))
            self.issuers = sorted(found["vocabulary_id"].drop_null().to_pylist())
        self.rows = warehouse.render(f"{warehouse.layout}/lab_result", issuers=self.issuers)

    @cached_property
    def fingerprint(self) -> str:
        checksum = freshness.checksum(self.warehouse.db, self.rows, [*_READ.split(), "range_low", "range_high"])
        return freshness.fingerprint(checksum, self.warehouse.settings.lab_prefixes)

    def aggregate(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """One row per source, code and unit; and how many rows were kept or left out, by reason."""
        with self.warehouse.db.transaction(snapshot=True):
            counted = self._query("result_count", _RESULT_COUNT)
            shape = self._query("distribution", _DISTRIBUTION, percentiles=PERCENTILES)
            people = self._query("patient_count", _PATIENT_COUNT)
        reasons = self._reasons_to_leave_out(counted)
        labs = _totals(counted[reasons.isna()]).merge(shape, how="left", on=KEY).merge(people, how="left", on=KEY)
        whole = ["n_patients", "n_visits", "n_kept"]
        labs[whole] = labs[whole].fillna(0).astype(int)
        labs["n_outliers"] = labs.n_results - labs.n_kept
        labs["n_day"] = labs.n_day.astype("Int64").where(labs.n_timed > 0)
        labs["n_night"] = labs.n_timed - labs.n_day
        labs["quantiles"] = pd.Series(labs[PERCENTILE_COLUMNS].to_numpy().tolist()).where(labs.n_kept > 0)
        return labs, self._row_counts(labs, counted.n_rows.groupby(reasons).sum())

    def panels(self, labs: pd.DataFrame) -> pd.DataFrame:
        share = max(PANEL_SAMPLE_SHARE, PANEL_SAMPLE_ROWS / max(labs.n_rows.sum(), 1))
        return self._query(
            "panel",
            LAB_PANEL.schema,
            sources=sorted(set(labs.source)),
            buckets=PANEL_BUCKETS,
            sampled_buckets=math.ceil(min(share, 1) * PANEL_BUCKETS),
            largest_panel=LARGEST_PANEL,
            partners=PARTNERS,
        )

    def _query(self, name: str, schema: object, **parameters: object) -> pd.DataFrame:
        return as_frame(self.warehouse.query(f"common/labs/{name}", schema, lab_result=self.rows, **parameters))

    def _reasons_to_leave_out(self, counted: pd.DataFrame) -> pd.Series:
        reasons = pd.Series(None, counted.index, dtype=object)
        if self.warehouse.layout == "i2b2":
            numeric = counted.n_results.groupby(counted.source).sum()
            others = [source for source, count in numeric.items() if not self._is_lab_prefix(source, count > 0)]
            reasons = reasons.mask(counted.source.isin(others), "not a lab prefix: " + counted.source)
        else:
            valueless = counted.groupby(KEY).n_results.transform("sum") == 0
            reasons = reasons.mask(counted.source.isin(icd.REVISION_OF) & valueless, "a diagnosis code")
        return reasons.mask(counted.code.fillna("") == "", "no source code")

    def _is_lab_prefix(self, prefix: str, has_numbers: bool) -> bool:
        if chosen := prefixes(self.warehouse.settings.lab_prefixes):
            return prefix.upper() in chosen
        return bool(re.search("LAB|LOINC", prefix.upper()) or (has_numbers and not _NOT_LABS.match(prefix)))

    def _row_counts(self, labs: pd.DataFrame, left_out: pd.Series) -> pd.DataFrame:
        total = labs[["n_rows", "n_results", "n_outliers", "n_censored", "n_text", "n_sentinels"]].sum()
        counts = {
            "exact number": total.n_results - total.n_outliers,
            "outlier": total.n_outliers,
            "censored": total.n_censored,
            "sentinel": total.n_sentinels,
            "text": total.n_text,
            "no value": total.n_rows - total.n_results - total.n_censored - total.n_sentinels - total.n_text,
            **left_out,
        }
        if self.warehouse.layout == "i2b2":
            others = self.warehouse.query("i2b2/other_fact_count", columns(text="reason", integer="n_rows"))
            counts |= dict(sorted(others.to_pandas().to_numpy().tolist()))
        frame = pd.DataFrame({"source_table": self.source_table, "reason": counts.keys(), "n_rows": counts.values()})
        return frame.assign(kept=frame.reason == "exact number")[frame.n_rows > 0]


def _totals(counted: pd.DataFrame) -> pd.DataFrame:
    totals = counted.groupby(KEY, as_index=False)[_COUNTS.split()].sum()
    mapped = counted[counted.concept_id.fillna(0) != 0]
    ranged = counted.dropna(subset=["range_low", "range_high"], how="all")
    totals = totals.merge(_commonest(mapped, ["concept_id"]).astype({"concept_id": "Int64"}), how="left", on=KEY)
    return totals.merge(_commonest(ranged, ["range_low", "range_high"]), how="left", on=KEY)


def _commonest(counted: pd.DataFrame, values: list[str]) -> pd.DataFrame:
    sums = counted.groupby(KEY + values, dropna=False, as_index=False).n_rows.sum()
    return sums.sort_values("n_rows", ascending=False, kind="stable").drop_duplicates(KEY)[KEY + values]
