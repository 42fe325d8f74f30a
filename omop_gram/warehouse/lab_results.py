"""Aggregates lab results inside the warehouse, in either layout. No patient's row leaves it."""

import math
import re
from functools import cached_property

import pandas as pd
import pyarrow as pa

from omop_gram.errors import OmopGramError
from omop_gram.hierarchy import icd
from omop_gram.settings import prefixes
from omop_gram.warehouse import freshness
from omop_gram.warehouse.connection import Warehouse
from omop_gram.warehouse.lab_distributions import distributions
from omop_gram.warehouse.lab_names import source_names
from omop_gram.warehouse.results import as_frame
from omop_gram.warehouse.schemas import columns
from omop_gram.warehouse.staged import LAB_PANEL, PERCENTILE_COLUMNS

KEY = ["source", "code", "unit"]
NEEDS = {"omop": ("measurement", "measurement_source_value"), "i2b2": ("observation_fact", "concept_cd")}

# Pairs of tests grow with the square of a panel, so they are counted among a sample of patients.
PANEL_SAMPLE_ROWS, PANEL_SAMPLE_SHARE, PANEL_BUCKETS = 200_000, 0.02, 9973
LARGEST_PANEL, PARTNERS = 120, 30

_NOT_LABS = re.compile(r"ICD|DX|DEM|PHI|NDC|RX|MED(S|ICATIONS?)?(?![A-Z])|CPT|HCPCS|DRG", re.IGNORECASE)
_KINDS = ["n_results", "n_censored", "n_sentinels", "n_text", "n_empty"]
_OF_EXACT = ["n_timed", "n_day", "n_below", "n_above"]
_RESULT_COUNT = columns(
    text="source code unit",
    integer=f"test_key code_key concept_id kind n_rows {' '.join(_OF_EXACT)} checksum",
    number="range_low range_high",
)
_PANEL = columns(integer="test_key other_key n_together", number="share")


class LabResults:
    def __init__(self, warehouse: Warehouse) -> None:
        warehouse.require(*NEEDS[warehouse.layout])
        self.warehouse = warehouse
        self.source_table = NEEDS[warehouse.layout][0]
        self.names = source_names(warehouse)
        issuers = sorted(set(self.names.source.dropna()))
        rows = warehouse.render(f"{warehouse.layout}/lab_result", issuers=issuers)
        self._given = {"lab_result": rows, "issuers": issuers}

    @property
    def fingerprint(self) -> str:
        return freshness.fingerprint(freshness.frame_checksum(self._counted), self.warehouse.settings.lab_prefixes)

    def aggregate(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """One row per source, code and unit; and how many rows were kept or left out, by reason."""
        with self.warehouse.db.transaction(snapshot=True):
            self.__dict__.pop("_counted", None)  # Counts from before the snapshot might not add up with the rest.
            counted = self._counted
            of_exact = distributions(self.warehouse.db, counted, **self._given)
        reasons = self._reasons_to_leave_out(counted)
        labs = _totals(counted[reasons.isna()]).join(of_exact)
        whole = ["n_patients", "n_visits", "n_kept"]
        labs[whole] = labs[whole].fillna(0).astype(int)
        labs["n_outliers"] = labs.n_results - labs.n_kept
        labs["n_day"] = labs.n_day.astype("Int64").where(labs.n_timed > 0)
        labs["n_night"] = labs.n_timed - labs.n_day
        labs["quantiles"] = pd.Series(list(labs[PERCENTILE_COLUMNS].to_numpy()), labs.index).where(labs.n_kept > 0)
        return labs.sort_values(KEY, ignore_index=True), self._row_counts(labs, counted.n_rows.groupby(reasons).sum())

    def panels(self, labs: pd.DataFrame) -> pd.DataFrame:
        share = max(PANEL_SAMPLE_SHARE, PANEL_SAMPLE_ROWS / max(labs.n_rows.sum(), 1))
        pairs = self.query(
            "panel",
            _PANEL,
            sources=sorted(set(labs.source)),
            buckets=PANEL_BUCKETS,
            sampled_buckets=math.ceil(min(share, 1) * PANEL_BUCKETS),
            largest_panel=LARGEST_PANEL,
            partners=PARTNERS,
        )
        tests = _tests(self._counted)
        named = pairs.to_pandas().join(tests, on="test_key", how="inner")
        return named.join(tests.add_prefix("other_"), on="other_key", how="inner")[LAB_PANEL.schema.names]

    @cached_property
    def _counted(self) -> pd.DataFrame:
        with self.warehouse.db.few_groups():
            counted = as_frame(self.query("result_count", _RESULT_COUNT, kinds=_KINDS))
        counted = counted.assign(test_key=counted.test_key.fillna(0).astype(int))  # Only rows without a code lack it.
        counted[_OF_EXACT] = counted[_OF_EXACT].where(counted.kind == _KINDS.index("n_results"), 0, axis=0)
        return counted.assign(**{kind: counted.n_rows * (counted.kind == n) for n, kind in enumerate(_KINDS)})

    def query(self, name: str, schema: pa.Schema, **parameters: object) -> pa.Table:
        with self.warehouse.db.roomy():
            return self.warehouse.query(f"common/labs/{name}", schema, **self._given, **parameters)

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
        total = labs[[*_KINDS, "n_outliers"]].sum()
        counts = {
            "exact number": total.n_results - total.n_outliers,
            "outlier": total.n_outliers,
            "censored": total.n_censored,
            "sentinel": total.n_sentinels,
            "text": total.n_text,
            "no value": total.n_empty,
            **left_out,
        }
        if self.warehouse.layout == "i2b2":
            others = self.warehouse.query("i2b2/other_fact_count", columns(text="reason", integer="n_rows"))
            counts |= dict(sorted(others.to_pandas().to_numpy().tolist()))
        frame = pd.DataFrame({"source_table": self.source_table, "reason": counts.keys(), "n_rows": counts.values()})
        return frame.assign(kept=frame.reason == "exact number")[frame.n_rows > 0]


def _tests(counted: pd.DataFrame) -> pd.DataFrame:
    """The source, code and unit that each `test_key` stands for."""
    tests = counted[["test_key", *KEY]].dropna().drop_duplicates().set_index("test_key")
    if not tests.index.is_unique:  # One chance in a billion, among 170,000 tests.
        first, second, *_ = tests.code[tests.index.duplicated(keep=False)].sort_index()
        raise OmopGramError(f"The lab codes {first!r} and {second!r} have the same hash. Rename one in a view.")
    return tests


def _totals(counted: pd.DataFrame) -> pd.DataFrame:
    totals = counted.groupby("test_key")[["n_rows", *_KINDS, *_OF_EXACT]].sum()
    mapping = _commonest(counted[counted.concept_id.fillna(0) != 0], ["concept_id"]).astype("Int64")
    ranges = _commonest(counted.dropna(subset=["range_low", "range_high"], how="all"), ["range_low", "range_high"])
    return _tests(counted).join([totals, mapping, ranges])


def _commonest(counted: pd.DataFrame, values: list[str]) -> pd.DataFrame:
    sums = counted.groupby(["test_key", *values], dropna=False, as_index=False).n_rows.sum()
    ranked = sums.sort_values("n_rows", ascending=False, kind="stable")
    return ranked.drop_duplicates("test_key").set_index("test_key")[values]
