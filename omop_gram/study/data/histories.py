"""What was known about each person on each index date. Nothing later is ever decoded."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from omop_gram.gram.sequences import Sequences
from omop_gram.ragged import Ragged, blocks, offsets_of, ranges
from omop_gram.study.data.records import VISIT_TYPES, YEAR, Records

CONTEXT = (
    *("age", "female", "male", "age unknown", "age squared", "visits", "recent visits", "recent stays"),
    *("recent emergencies", "days since the last visit", "days since the first visit"),
)
VISIT_CONTEXT = (*VISIT_TYPES, "days since the visit before")
AGE_AND_SEX = slice(4)
_BLOCK = 2_000_000  # diagnoses decoded at a time


@dataclass(frozen=True)
class Histories:
    """A visit is all that became known about a person on one day, so neither ids nor row order matter."""

    sequences: Sequences  # one for each entry
    days: np.ndarray  # of each visit


def read_histories(records: Records, entries: pd.DataFrame) -> Histories:
    """`entries` have a `person` and an index `day`. One without a diagnosis by then gets one empty visit."""
    person, day = entries.person.to_numpy(), entries.day.to_numpy()
    latest = entries.groupby("person").day.max()
    first, count = records.known(latest.index.to_numpy(), latest.to_numpy())
    parts = [_visits(records, ranges(first[block], count[block])) for block in blocks(count, _BLOCK)]
    rows, days, sizes, codes, visit_context = (np.concatenate(column) for column in zip(*parts, strict=True))
    del parts

    def visits_by(until: np.ndarray) -> np.ndarray:
        return np.searchsorted(rows, np.add(*records.known(person, until)))

    starts, ends = np.searchsorted(rows, records.known(person)[0]), visits_by(day)
    recent = np.minimum(visits_by(day - YEAR), ends)
    stays, emergencies = (
        offsets_of(visit_context[:, column] > 0) for column in map(VISIT_CONTEXT.index, ("inpatient", "emergency"))
    )
    age, sex = (records.ages(entries) - 60) / 20, records.people.sex.to_numpy()[person]
    is_empty = ends == starts
    last_visit, first_visit = (np.where(is_empty, day, np.pad(days, (0, 1))[visit]) for visit in (ends - 1, starts))
    counts = {
        "visits": ends - starts,
        "recent visits": ends - recent,
        "recent stays": stays[ends] - stays[recent],
        "recent emergencies": emergencies[ends] - emergencies[recent],
        "days since the last visit": day - last_visit,
        "days since the first visit": day - first_visit,
    }
    context = {
        "age": age,
        "female": sex == "F",
        "male": sex == "M",
        "age unknown": np.isnan(age),
        "age squared": age**2,
    }
    context |= {name: np.log1p(count) for name, count in counts.items()}
    columns = np.nan_to_num(np.column_stack([context[name] for name in CONTEXT]).astype(np.float32))
    lengths, added = np.maximum(ends - starts, 1), is_empty.sum()
    starts[is_empty] = len(sizes) + np.arange(added)
    visits = Ragged(offsets_of(np.pad(sizes, (0, added))), codes)
    visit_context = np.pad(visit_context, [(0, added), (0, 0)])
    return Histories(Sequences(visits, visit_context, starts, lengths, columns), np.append(days, day[is_empty]))


def _visits(records: Records, rows: np.ndarray) -> tuple[np.ndarray, ...]:
    """Each visit's first row, day and number of codes; the codes; and the visits' types and intervals."""
    found = records.diagnoses(rows)
    new_person = np.diff(found.person, prepend=-1) != 0
    new_visit = new_person | (np.diff(found.day, prepend=0) != 0)
    new_code = new_visit | (np.diff(found.code, prepend=0) != 0)
    first = np.flatnonzero(new_visit)
    days = found.day[first]
    types = [np.logical_or.reduceat(found.visit_type == kind, first) for kind in range(len(VISIT_TYPES))]
    interval = np.where(new_person[first], 0, np.diff(days, prepend=0))
    context = np.column_stack([*types, np.log1p(interval) / 6])
    sizes = np.add.reduceat(new_code, first, dtype=np.int32)
    return rows[first], days, sizes, found.code[new_code], context.astype(np.float16)
