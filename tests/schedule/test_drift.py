import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from omop_gram.job import drift

NO_COVERAGE, NO_RISKS = pd.DataFrame(), pd.Series(dtype=float)


def figures(values):
    low, high = np.quantile(values, [0.05, 0.95])
    kept = values[(values >= low - 3 * (high - low)) & (values <= high + 3 * (high - low))]
    row = {"source": "", "code": "K", "unit": "", "n_results": len(values), "n_outliers": len(values) - len(kept)}
    row |= {"mean": kept.mean(), "sd": kept.std()} | {f"p{p}": np.percentile(kept, p) for p in (25, 50, 75)}
    return drift.snapshot(pd.DataFrame([row]), NO_COVERAGE, NO_RISKS)


@given(st.integers(0, 10**6), st.integers(200, 50_000), st.integers(1, 2000), st.floats(0.05, 1.5))
def test_more_of_the_same_is_no_drift(seed, earlier, added, skew):
    values = np.random.default_rng(seed).lognormal(1, skew, earlier + added).round(1)
    assert drift.compare(figures(values[:earlier]), figures(values))[0].empty


def test_a_small_nightly_shift_under_years_of_results_shows_once_it_adds_up():
    random = np.random.default_rng(0)
    values = random.normal(4.2, 0.4, 100_000)
    baseline, nights = figures(values), []
    for _ in range(3):
        values = np.append(values, random.normal(5.4, 0.4, 12))
        findings, baseline = drift.compare(baseline, figures(values))
        nights.append(findings.kind.tolist())
    assert nights == [[], [], ["shifted values"]]
