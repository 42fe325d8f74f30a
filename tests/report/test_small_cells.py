import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from omop_gram.report.small_cells import merged, shown


def test_counts_are_thresholded_before_they_are_rounded():
    assert list(map(shown, [0, 10, 11, 996, 1003])) == ["under 11", "under 11", "20", "1,000", "1,000"]


@given(st.lists(st.tuples(st.integers(0, 15), st.integers(0, 30)), min_size=1, max_size=12))
def test_merged_bins_are_neighbours_and_never_small(counts):
    bins = pd.DataFrame(counts)
    groups = merged(bins[0], bins[1])
    assert groups == sorted(groups)
    assert bool(groups) == (bins.sum().min() >= 11)
    if groups:
        assert bins.groupby(pd.Series(groups)).sum().min().min() >= 11
