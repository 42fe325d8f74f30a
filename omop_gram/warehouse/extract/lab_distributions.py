"""The figures that need all of a test's exact results at once: their distribution, patients and visits."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from omop_gram.db import Database
from omop_gram.warehouse.results.tables.extraction import PERCENTILE_COLUMNS, PERCENTILES
from omop_gram.warehouse.schemas import columns

BINS = 1024
UNPACKED_AT_ONCE = 5000  # Histograms. All of a large hospital's would take gigabytes.

_DISTINCT_COUNT = columns(integer="test_key n_patients n_visits")
_DISTRIBUTION = columns(
    integer="test_key n_kept", number="mean sd minimum maximum " + " ".join(PERCENTILE_COLUMNS), text="histogram"
)
_BOTH = pa.unify_schemas([_DISTRIBUTION, _DISTINCT_COUNT])


def distributions(db: Database, counted: pd.DataFrame, **given: object) -> pd.DataFrame:
    """By `test_key`. `counted` has the `n_results` of each `test_key` and `code_key`, from the same snapshot."""
    given |= {"percentiles": PERCENTILES, "bins": BINS}
    if not db.longest_array:
        return _all_at_once(db, **given)
    is_large = counted.groupby("test_key").n_results.transform("sum") > db.longest_array
    large = sorted(set(counted.test_key[is_large]))
    found = _one_at_a_time(db, _middle_code_key(counted[~is_large]), without=large, **given)
    return pd.concat([found, _all_at_once(db, only=large, **given)]) if large else found


def _all_at_once(db: Database, **given: object) -> pd.DataFrame:
    with db.roomy(), db.started(db.render("common/labs/distribution", **given), _DISTRIBUTION) as shape_rows:
        distinct = db.query("common/labs/distinct_count", _DISTINCT_COUNT, **given)
        shapes = shape_rows()
    return _with_bins(shapes).join(distinct.to_pandas().set_index("test_key"))


def _one_at_a_time(db: Database, middle: int, **given: object) -> pd.DataFrame:
    """In two halves side by side, because all that follows a query's sort uses only one core."""
    template = "postgresql/labs/one_test_at_a_time"
    with db.started(db.render(template, after=middle, **given), _BOTH) as second_half:
        halves = db.query(template, _BOTH, up_to=middle, **given), second_half()
    return _with_bins(pa.concat_tables(halves))


def _middle_code_key(counted: pd.DataFrame) -> int:
    """The one that splits the exact results most nearly in half."""
    sizes = counted.groupby("code_key").n_results.sum()
    return int((sizes.cumsum() - sizes.sum() / 2).abs().idxmin()) if len(sizes) else 0


def _with_bins(shapes: pa.Table) -> pd.DataFrame:
    parts = (shapes.slice(start, UNPACKED_AT_ONCE) for start in range(0, len(shapes) + 1, UNPACKED_AT_ONCE))
    return pa.concat_tables(map(_unpacked, parts)).to_pandas().set_index("test_key")


def _unpacked(shapes: pa.Table) -> pa.Table:
    """Each histogram arrives as a text of `count * BINS + bin`, in any order."""
    packed = pc.split_pattern(shapes["histogram"], ",").cast(pa.list_(pa.int64())).combine_chunks()
    counts, bins = np.divmod(packed.flatten().to_numpy(), BINS)
    order = np.argsort(packed.value_parent_indices().to_numpy() * BINS + bins)
    for name, values in (("bins", bins), ("bin_counts", counts)):
        shapes = shapes.append_column(name, pa.ListArray.from_arrays(packed.offsets, values[order]))
    return shapes.drop_columns("histogram")
