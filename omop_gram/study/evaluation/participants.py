"""The table of participants with which a paper begins."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from omop_gram.study.data.follow_up import DEATH, FollowUp
from omop_gram.study.data.source import Source
from omop_gram.study.evaluation.tested import subgroups

_COLUMNS = ["sample", "characteristic", "n", "n_people", "share", "median", "p25", "p75"]


def participants(source: Source, entries: pd.DataFrame, horizon: int) -> pd.DataFrame:
    """Counts are of entries, but for the row `people`. A measure has its median and quartiles in place of a share."""
    samples = {"all": entries, "training": entries[~entries.is_test], "test": entries[entries.is_test]}
    samples |= {"with the outcome": entries[entries.label], "without the outcome": entries[~entries.label]}
    rows = [
        {"sample": name, **row} for name, part in samples.items() if len(part) for row in _rows(source, part, horizon)
    ]
    return pd.DataFrame(rows, columns=_COLUMNS).rename_axis("position").reset_index()


def _rows(source: Source, entries: pd.DataFrame, horizon: int) -> Iterator[dict[str, object]]:
    records, follow_up = source.records, FollowUp.of(entries)

    def counted(name: str, rows: np.ndarray) -> dict[str, object]:
        return {"characteristic": name, "n": rows.sum(), "n_people": entries.person[rows].nunique()}

    yield (everyone := counted("entries", np.ones(len(entries), bool)))
    yield everyone | {"characteristic": "people", "n": everyone["n_people"]}
    measures = {
        "age": records.ages(entries),
        "diagnoses on record": records.known(entries.person.to_numpy(), entries.day.to_numpy())[1],
        "days followed, up to the horizon": np.minimum(follow_up.days, horizon),
    }
    for name, values in measures.items():
        quartiles = pd.Series(values).quantile([0.5, 0.25, 0.75]).set_axis(_COLUMNS[-3:])
        yield counted(name, np.isfinite(values)) | quartiles.to_dict()
    flags = subgroups(source, entries) | {
        "outcome by the horizon": follow_up.cases(horizon),
        "died first": (follow_up.ending == DEATH) & (follow_up.days <= horizon),
        "censored before the horizon": follow_up.lost(horizon),
    }
    yield from (counted(name, each) | {"share": each.mean()} for name, each in flags.items())
