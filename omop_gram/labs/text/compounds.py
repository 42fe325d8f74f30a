"""Cuts run-together names, such as Serumkreatinin or TOBRAMYdal, into words that are known or that start known ones."""

import re
from collections.abc import Collection
from functools import cache
from itertools import pairwise

_RUNS = re.compile(r"\d+|\D+")
LONGEST_PART = 25
SHORTEST_START = 3
_UNKNOWN_LETTER, _UNKNOWN_RUN = 0.45, 1.0


class Cutter:
    def __init__(self, words: Collection[str]) -> None:
        """Each part has a cost, and the cheapest cut wins. Long, whole words are the most convincing."""
        starts = {word[:end] for word in words if len(word) > 5 for end in range(SHORTEST_START, len(word))}
        self._costs = {start: {3: 2.0, 4: 1.7}.get(len(start), 1.4) for start in starts}
        self._costs |= {word: {1: 1.6, 2: 1.5, 3: 1.3}.get(len(word), 1.0) for word in words}
        self._words = words
        self.cut = cache(self._cut)

    def _cut(self, word: str) -> tuple[str, ...]:
        if word in self._words:
            return (word,)
        runs = _RUNS.findall(word)
        if len(runs) > 1 and not any(word[:end] in self._words for end in range(len(runs[0]) + 1, len(word))):
            return tuple(part for run in runs for part in self.cut(run))
        if len(word) < 4 or word.isdigit():
            return tuple(runs)
        best: list[tuple[float, tuple[str, ...]]] = [(0, ())]
        for end in range(1, len(word) + 1):
            starts = range(max(0, end - LONGEST_PART), end)
            cost, start = min((best[start][0] + self._cost(word[start:end]), start) for start in starts)
            best.append((cost, (*best[start][1], word[start:end])))
        return tuple(part for before, part in pairwise(("", *best[-1][1])) if not self._is_ending(part, before))

    def _is_ending(self, part: str, before: str) -> bool:
        """A short rest after a long word is a case ending or a link (Kreatinin-s-), not a word."""
        is_short = len(part) in (2, 3) or part in ("s", "n")
        return is_short and len(before) >= 6 and part not in self._words and not part.isdigit()

    def _cost(self, part: str) -> float:
        return self._costs.get(part) or (1.0 if part.isdigit() else _UNKNOWN_RUN + _UNKNOWN_LETTER * len(part))
