"""The nodes that a model has embeddings for, and how it reads any warehouse's codes as those nodes."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from omop_gram.errors import InputError
from omop_gram.gram.sequences import Sequences
from omop_gram.gram.settings import Ancestors, ModelSettings
from omop_gram.ragged import Ragged
from omop_gram.study.data.records import AncestorsByCode, Meanings

UNKNOWN = "UNKNOWN"  # node 0, whose embedding starts at zero
_RANDOM_ANCESTORS = 5
_SMALL_DATA = 100_000  # visits


@dataclass(frozen=True)
class Coded:
    """Histories with the meaning of their code numbers."""

    sequences: Sequences
    meanings: Meanings

    def take(self, rows: np.ndarray) -> Coded:
        return Coded(self.sequences.take(rows), self.meanings)


@dataclass(frozen=True)
class ModelVocabulary:
    ancestors: Ancestors
    nodes: list[str]
    n_people: list[int]  # of each node, in training
    codes: dict[str, list[int]]  # the nodes of each code seen in training
    reads_equivalents: bool = True  # which a model of format 1 does not

    @classmethod
    def learn(cls, training: Coded, settings: ModelSettings, seed: int) -> Self:
        sequences = training.sequences.longest()
        visits = sequences.visits.take(sequences.visits_used())
        counts = np.bincount(visits.values, minlength=len(training.meanings.codes))
        seen = {training.meanings.codes[number]: counts[number] for number in np.flatnonzero(counts).tolist()}
        rare_below = settings.rare_below or (10 if len(visits) < _SMALL_DATA else 100)
        if settings.ancestors == "random":
            lists = _random_dag(list(seen), training.meanings.ancestors, seed)
        else:
            lists = {
                code: _nodes(settings.ancestors, code, training.meanings.ancestors.get(code, ()), count < rare_below)
                for code, count in seen.items()
            }
        names = sorted({node for nodes in lists.values() for node in nodes})
        number = {node: position for position, node in enumerate(names)}
        of_code = Ragged.of([[number[node] for node in lists.get(code, ())] for code in training.meanings.codes])
        people: Counter[str] = Counter()
        for block in sequences.in_blocks(of_code):
            found = presence(block, of_code, len(names))
            people.update(dict(zip(names, np.bincount(found.indices, minlength=len(names)).tolist(), strict=True)))
        nodes = [UNKNOWN, *(node for node in names if people[node] >= settings.min_people)]
        kept = {node: position for position, node in enumerate(nodes)}
        codes = {code: _numbered(its_nodes, kept) for code, its_nodes in lists.items()}
        return cls(settings.ancestors, nodes, [people[node] for node in nodes], codes)

    def read(self, meanings: Meanings) -> Ragged:
        """Each code's nodes. One without an embedding is read as its commonest equivalent, or else by its ancestors."""
        number = {node: position for position, node in enumerate(self.nodes)}

        def nodes_of(code: str) -> list[int]:
            others = meanings.equivalents.get(code, ()) if self.reads_equivalents and not self._knows(code) else ()
            if known := [self.codes[other] for other in others if self._knows(other)]:
                return max(known, key=lambda nodes: self.n_people[nodes[0]])
            above = meanings.ancestors.get(code, ())
            return self.codes.get(code) or _numbered(_nodes(self.ancestors, code, above, is_rare=True), number)

        return Ragged.of([nodes_of(code) for code in meanings.codes])

    def _knows(self, code: str) -> bool:
        return code in self.codes and (self.ancestors != "hierarchy" or self.nodes[self.codes[code][0]] == code)

    def require_readable(self, ancestors: Ragged, uses: np.ndarray) -> float:
        """The share of the codes' `uses` that `read` found no node for but the root. Over a half is refused."""
        nearest = ancestors.values[ancestors.offsets[:-1]]
        unreadable = float(np.isin(self.nodes, [UNKNOWN, "ROOT"])[nearest] @ uses / max(uses.sum(), 1))
        if unreadable > 0.5:
            raise InputError(
                f"The model can read neither the code nor an ancestor of {unreadable:.0%} of these diagnoses, so its "
                "risks would mean nothing. Train one on this warehouse; `omop-gram build-ccs` shows the coverage."
            )
        return unreadable


def presence(sequences: Sequences, nodes_of_code: Ragged, width: int) -> sparse.csr_array:
    """(histories, nodes): 1 where a history has the node."""
    found = sequences.codes().matrix(len(nodes_of_code)) @ nodes_of_code.matrix(width)
    found.data[:] = 1
    return found


def _nodes(kind: Ancestors, code: str, above: Sequence[str], is_rare: bool) -> list[str]:
    if kind == "hierarchy":
        return list(dict.fromkeys([code, *above]))
    rolls_up = kind == "parent" or (kind == "parent_if_rare" and is_rare)
    return [above[0] if rolls_up and above else code]


def _random_dag(codes: list[str], hierarchy: AncestorsByCode, seed: int) -> dict[str, list[str]]:
    inner = sorted({node for code in codes for node in hierarchy.get(code, ())} - set(codes))
    random, size = np.random.default_rng(seed), min(_RANDOM_ANCESTORS, len(inner))
    return {code: [code, *(inner[i] for i in random.choice(len(inner), size, replace=False))] for code in codes}


def _numbered(nodes: Sequence[str], number: Mapping[str, int]) -> list[int]:
    return [number[node] for node in nodes if node in number] or [0]
