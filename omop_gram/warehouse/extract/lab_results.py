"""Aggregates lab results inside the warehouse, in either layout. No patient's row leaves it."""

import math
from functools import cached_property

import pandas as pd
import pyarrow as pa

from omop_gram.db import Sql
from omop_gram.errors import OmopGramError
from omop_gram.warehouse.connection import Warehouse
from omop_gram.warehouse.extract.lab_distributions import distributions
from omop_gram.warehouse.results import freshness
from omop_gram.warehouse.results.declaration import as_frame
from omop_gram.warehouse.results.tables.extraction import LAB_PANEL, PERCENTILE_COLUMNS
from omop_gram.warehouse.schemas import columns

KEY = ["source", "code", "unit"]

# Pairs of tests grow with the square of a panel, so they are counted among a sample of patients.
PANEL_SAMPLE_ROWS, PANEL_SAMPLE_SHARE, PANEL_BUCKETS = 200_000, 0.02, 9973
LARGEST_PANEL, PARTNERS = 120, 30

_KINDS = ["n_results", "n_censored", "n_sentinels", "n_text", "n_empty"]
_NUMBERS = ["value_as_number", "range_low", "range_high"]
_OF_EXACT = ["n_timed", "n_day", "n_below", "n_above"]
_RESULT_COUNT = columns(
    text="source code unit stored_code stored_unit source_vocabulary_id source_name",
    integer=f"test_key code_key concept_id kind n_rows {' '.join(_OF_EXACT)} checksum",
    number="range_low range_high",
)
_PANEL = columns(integer="test_key other_key n_together", number="share")


class LabResults:
    def __init__(self, warehouse: Warehouse) -> None:
        warehouse.layout.require("labs")
        self.warehouse = warehouse
        self.source_table = warehouse.layout.facts
        self._lookup = warehouse.layout.key_lookup(warehouse.declared)
        self._stored_rows = self._rows(as_stored=KEY)  # Rendered now, so that a snapshot knows which tables to hold.

    @property
    def names(self) -> pd.DataFrame:
        """The `source` and `name` of each `code` whose results have a source concept."""
        named = self._counted[["source_vocabulary_id", "code", "source_name"]].dropna().drop_duplicates()
        return named.set_axis(["source", "code", "name"], axis=1)

    @property
    def fingerprint(self) -> str:
        counted = self._counted.drop(columns="source_name")
        return freshness.fingerprint(freshness.frame_checksum(counted), self.warehouse.settings.lab_prefixes)

    def aggregate(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """One row per source, code and unit; and how many rows were kept or left out, by reason."""
        with self.warehouse.db.transaction(snapshot=True):
            self.__dict__.pop("_counted", None)  # Counts from before the snapshot might not add up with the rest.
            counted = self._counted
            of_exact = distributions(self.warehouse.db, counted, lab_result=self._keyed_rows())
        reasons = self.warehouse.layout.reasons_not_labs(counted).mask(counted.code.fillna("") == "", "no source code")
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
        given = {"lab_result": self._stored_rows, "lookup": self._lookup, "kinds": _KINDS}
        with self.warehouse.db.few_groups(), self.warehouse.db.roomy():
            counted = as_frame(self.warehouse.query("common/labs/result_count", _RESULT_COUNT, **given))
        counted = counted.assign(test_key=counted.test_key.fillna(0).astype(int))  # Only rows without a code lack it.
        counted[_OF_EXACT] = counted[_OF_EXACT].where(counted.kind == _KINDS.index("n_results"), 0, axis=0)
        counted["n_unmapped"] = counted.n_rows * (counted.concept_id == 0).fillna(False).astype(int)
        return counted.assign(**{kind: counted.n_rows * (counted.kind == n) for n, kind in enumerate(_KINDS)})

    def query(self, name: str, schema: pa.Schema, **parameters: object) -> pa.Table:
        rows = self._keyed_rows()
        with self.warehouse.db.roomy():
            return self.warehouse.query(f"common/labs/{name}", schema, lab_result=rows, **parameters)

    def _keyed_rows(self) -> Sql:
        """The counts show which parts of the key need a look-up in each row. In most warehouses none does."""
        counted = self._counted
        stored = {"source": "", "code": counted.stored_code.fillna(""), "unit": counted.stored_unit}
        as_stored = [part for part in KEY if (counted[part].fillna("") == stored[part]).all()]
        return self._rows(as_stored, sorted({"", *counted.source_vocabulary_id.dropna()}))

    def _rows(self, as_stored: list[str], issuers: list[str] | None = None) -> Sql:
        types = self.warehouse.types(self.source_table)
        number_types = {stored for column, stored in types.items() if column.lower() in _NUMBERS}
        return self.warehouse.render(
            f"{self.warehouse.layout}/lab_result",
            lookup=self._lookup,
            as_stored=as_stored,
            issuers=issuers,
            has_mixed_numbers=len(number_types) > 1,
        )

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
            **self.warehouse.layout.unread_facts(),
        }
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
    totals = counted.groupby("test_key")[["n_rows", "n_unmapped", *_KINDS, *_OF_EXACT]].sum()
    mapping = _mapping(counted[counted.concept_id.fillna(0) != 0])
    limits = ["range_low", "range_high"]
    ranges = _commonest_first(counted.dropna(subset=limits, how="all"), limits).drop_duplicates("test_key")
    return _tests(counted).join([totals, mapping, ranges.set_index("test_key")[limits]])


def _mapping(mapped: pd.DataFrame) -> pd.DataFrame:
    """Each test's commonest concept, and all of its concepts with their rows."""
    ranked = pa.Table.from_pandas(_commonest_first(mapped, ["concept_id"]))
    wanted = [("concept_id", "first"), ("concept_id", "list"), ("n_rows", "list")]
    by_test = ranked.group_by("test_key", use_threads=False).aggregate(wanted)
    named = by_test.rename_columns(["test_key", "concept_id", "concept_ids", "concept_counts"])
    return named.to_pandas().astype({"concept_id": "Int64"}).set_index("test_key")


def _commonest_first(counted: pd.DataFrame, values: list[str]) -> pd.DataFrame:
    sums = counted.groupby(["test_key", *values], dropna=False, as_index=False).n_rows.sum()
    return sums.sort_values("n_rows", ascending=False, kind="stable")
