"""How an outcome cohort shows in the records, so that a warehouse without the cohort can tell who has it already."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from omop_gram.ragged import blocks, ranges
from omop_gram.study.data.records import NEVER, DiagnosisRows
from omop_gram.study.data.source import Source

_ABOUT = 30  # days between an entry into the cohort and the diagnosis or death that it stands for
_NEARLY_ALWAYS, _MOSTLY = 0.98, 0.9
_FEWEST_DIAGNOSES = 20
_BLOCK = 2_000_000  # diagnoses decoded at a time


@dataclass(frozen=True)
class OutcomeSigns:
    is_heart_failure: bool = False
    is_death: bool = False
    nodes: tuple[str, ...] = ()  # codes and ancestors that only people with the outcome have, and most of them do

    @classmethod
    def learn(cls, source: Source, entries: pd.DataFrame, people: np.ndarray) -> Self:
        """From the study's `entries`, and all the records of `people`."""
        if not source.outcome_is_cohort or _looks_like_heart_failure(source, entries):
            return cls(is_heart_failure=True)
        onset = source.first_outcome("onset")
        cases = people[onset[people] < NEVER]
        if (abs(source.records.people.death.to_numpy()[cases] - onset[cases]) <= _ABOUT).sum() > _MOSTLY * len(cases):
            return cls(is_death=True)
        signs = cls(nodes=_telling_nodes(source, onset, people))
        return signs if np.isin(cases, signs.outcomes(source).person).sum() > _MOSTLY * len(cases) else cls()

    @property
    def can_tell(self) -> bool:
        return self.is_heart_failure or self.is_death or bool(self.nodes)

    def outcomes(self, source: Source) -> pd.DataFrame:
        """As in `Source.outcomes`. There are none for death, since the dead are not scored."""
        if not self.nodes:
            return source.heart_failure[: None if self.is_heart_failure else 0]
        meanings, nodes = source.meanings, set(self.nodes)
        related = (
            [code, *meanings.ancestors.get(code, ()), *meanings.equivalents.get(code, ())] for code in meanings.codes
        )
        is_sign = np.array([not nodes.isdisjoint(each) for each in related])
        found = [
            pd.DataFrame({"person": rows.person, "onset": rows.day, "known": rows.day})[is_sign[rows.code]]
            for rows in _in_blocks(source, np.arange(len(source.records.people)))
        ]
        return pd.concat(found)


def _looks_like_heart_failure(source: Source, entries: pd.DataFrame) -> bool:
    """Most cases get its codes at about that time, and hardly anyone had them before."""
    diagnosed = replace(source, outcomes=source.heart_failure).first_outcome("onset")[entries.person]
    is_close = abs(diagnosed - source.first_outcome("onset")[entries.person]) <= 12 * _ABOUT
    cases, had_it = entries.label.to_numpy(), (diagnosed <= entries.day).sum()
    return bool(is_close[cases].sum() > cases.sum() / 2 and had_it < len(entries) / 20)


def _telling_nodes(source: Source, onset: np.ndarray, people: np.ndarray) -> tuple[str, ...]:
    codes, counts = source.meanings.codes, np.zeros((len(source.meanings.codes), 2))
    for rows in _in_blocks(source, people):
        has_it = onset[rows.person] <= rows.day + _ABOUT
        counts += np.column_stack([np.bincount(rows.code, each, len(codes)) for each in (None, has_it)])
    nodes = [[code, *source.meanings.ancestors.get(code, ())] for code in codes]
    table = pd.DataFrame(counts, columns=["n", "with_outcome"]).assign(node=nodes).explode("node").groupby("node").sum()
    return tuple(table.index[(table.n >= _FEWEST_DIAGNOSES) & (table.with_outcome >= _NEARLY_ALWAYS * table.n)])


def _in_blocks(source: Source, people: np.ndarray) -> Iterator[DiagnosisRows]:
    first, count = source.records.known(people)
    return (source.records.diagnoses(ranges(first[block], count[block])) for block in blocks(count, _BLOCK))
