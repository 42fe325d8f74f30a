"""Keeps counts of people in a report from pointing at anyone."""

import pandas as pd

from omop_gram.privacy import FEWEST_PATIENTS


def shown(count: float) -> str:
    """Rounded as well as thresholded, so that the difference of two counts gives no small one away."""
    if pd.isna(count):
        return ""
    return f"under {FEWEST_PATIENTS}" if count < FEWEST_PATIENTS else f"{max(round(count, -1), 20):,.0f}"


def is_large(groups: pd.DataFrame) -> pd.Series:
    """Whether a group has enough cases, and enough people who are none."""
    return (groups.n_cases >= FEWEST_PATIENTS) & (groups.n_people - groups.n_cases >= FEWEST_PATIENTS)


def rounded_share(part: pd.Series, whole: pd.Series) -> pd.Series:
    """Of the rounded counts. A small group's exact shares would give its exact counts, and so those that are hidden."""
    return part.round(-1) / whole.round(-1)


def is_safe_table(flagged_cases: pd.Series, flagged: pd.Series, cases: pd.Series, total: pd.Series) -> pd.Series:
    """Whether all four cells of flagged against cases are large. Sensitivity and PPV give each of them away."""
    missed, false_alarms = cases - flagged_cases, flagged - flagged_cases
    cells = pd.concat([flagged_cases, missed, false_alarms, total - cases - false_alarms], axis="columns")
    return (cells.round() >= FEWEST_PATIENTS).all(axis="columns")


def leave_no_small_rest(counts: pd.Series, total: int) -> pd.Series:
    """Which of these parts of `total` may be shown: the largest, as far as what remains is large or nothing."""
    rest = total - counts.sort_values(ascending=False).cumsum()
    return ((rest <= 0) | (rest >= FEWEST_PATIENTS))[::-1].cummax().reindex(counts.index)


def merged(*counts: pd.Series) -> list[int]:
    """Numbers neighbouring bins alike until each of the counts is large enough. Empty if even all together are not."""
    groups, number, sums = [], 0, [0] * len(counts)
    for row in zip(*counts, strict=True):
        groups.append(number)
        sums = [total + count for total, count in zip(sums, row, strict=True)]
        if min(sums) >= FEWEST_PATIENTS:
            number, sums = number + 1, [0] * len(counts)
    return [min(group, number - 1) for group in groups] if number else []
