"""What becomes of decisions when a code's results prove to have other units than the reviewer saw."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import cached_property
from itertools import combinations, product, starmap
from math import isclose

import pandas as pd

from omop_gram.labs.review.decisions import KEY_VERSION, Decision, Key, Standing
from omop_gram.labs.units.spelling import Unit, read_unit
lazy from omop_gram.labs.review.contradictions import Measured, measured_by


class Rereading:
    """The `decisions` that bring a standing in line with today's units, and the keys that are `renamed` by them.

    `readings` gives, for each key by its stored unit, the units that its results are read in.
    """

    def __init__(self, standing: Standing, readings: Mapping[Key, set[str]]) -> None:
        self._standing = standing
        self._readings: dict[Key, dict[str, set[str]]] = defaultdict(dict)
        for key, units in readings.items():
            self._readings[key.every_unit()][key.unit or ""] = units
        self.decisions: list[Decision] = []
        self.renamed: dict[Key, Key] = {}
        self._decided = set(standing.current)
        rejections = [it for of_key in standing.rejected.values() for it in of_key.values()]
        # What was said of one unit comes first, since it takes its results away from what was said of every unit.
        for decision in sorted([*rejections, *standing.current.values()], key=lambda it: it.key.unit is None):
            if decision.key.every_unit() in self._readings:
                for revision in list(self._revisions(decision)):
                    self.decisions.append(revision._replace(key_version=KEY_VERSION))
                    if revision.verdict != "rejected":
                        self._decided.add(revision.key)

    def _revisions(self, decision: Decision) -> Iterator[Decision]:
        key, readings = decision.key, self._readings[decision.key.every_unit()]
        is_misread = decision.key_version < KEY_VERSION and any(units != {it} for it, units in readings.items())
        if key.unit is not None and not is_misread:
            return
        in_use = tuple(sorted(set().union(*readings.values())))
        fresh = decision._replace(units_in_use=in_use)
        if decision.verdict not in ("approved", "review"):
            yield from self._in_units(fresh, readings.get(key.unit, ()) if key.unit is not None else ())
        elif key.unit is not None:
            yield from self._of_one_unit(fresh, readings.get(key.unit, set()))
        elif decision.verdict == "approved":
            yield from self._of_every_unit(decision, fresh, readings if is_misread else {})

    def _of_one_unit(self, decision: Decision, units: set[str]) -> Iterator[Decision]:
        key = decision.key
        is_gone = bool(units) and key.unit not in decision.units_in_use
        if _are_pooled(units) or any(self._contradicts(decision, unit) for unit in units - {"", key.unit}):
            held = _held(decision, units)
            yield held._replace(verdict="withdrawn") if is_gone else held
            yield from self._in_units(held, units)
            return
        carried = list(self._in_units(decision, units))
        yield decision._replace(verdict="renamed") if is_gone else decision
        yield from carried
        if is_gone and carried:
            self.renamed[key] = carried[0].key

    def _of_every_unit(self, decision: Decision, fresh: Decision, misread: dict[str, set[str]]) -> Iterator[Decision]:
        units = set(self._undecided(decision, fresh.units_in_use)) - {""}
        seen = [unit for unit in self._undecided(decision, decision.units_in_use) if read_unit(unit).kind]
        # Since key version 2, an approval of units that are at odds has to say that it is meant.
        is_unchecked = decision.key_version < KEY_VERSION and not _agree(seen)
        is_hidden = any(_are_pooled(units & it) for it in misread.values())
        if is_hidden or is_unchecked or not (seen or _agree(units)):
            yield _held(fresh, units)._replace(verdict="withdrawn")
            yield from self._in_units(_held(fresh, units), fresh.units_in_use)
            return
        if misread:
            yield fresh
        for unit in sorted(units - {*decision.units_in_use}):
            if self._contradicts(decision, unit) or (seen and not any(_agree([unit, it]) for it in seen)):
                yield from self._in_units(_held(fresh, units), [unit])

    def _contradicts(self, decision: Decision, unit: str) -> bool:
        return bool(decision.target.loinc) and self._measured[decision.target.loinc].rules_out(unit)

    @cached_property
    def _measured(self) -> dict[str, Measured]:
        names = {it.target.loinc: it.target_name for it in self._standing.current.values() if it.target.loinc}
        return measured_by(pd.DataFrame({"loinc": [*names], "concept_name": [*names.values()], "property": ""}))

    def _in_units(self, decision: Decision, units: Iterable[str]) -> Iterator[Decision]:
        for unit in self._undecided(decision, units):
            yield decision._replace(key=decision.key._replace(unit=unit))

    def _undecided(self, decision: Decision, units: Iterable[str]) -> list[str]:
        return [
            unit
            for unit in sorted(units)
            for key in [decision.key._replace(unit=unit)]
            if key not in self._decided and decision.target.identity not in self._standing.rejected.get(key, ())
        ]


def _held(decision: Decision, units: Collection[str]) -> Decision:
    named = " and ".join(sorted(filter(None, units)))
    return decision._replace(
        verdict="unit_review", evidence=f"{decision.target} was approved for results that prove to be in {named}."
    )


def _are_pooled(units: Collection[str]) -> bool:
    """Whether results that a reviewer saw as one unit's are on several scales. One that is not read may be any."""
    return not _all_alike(
        filter(None, units),
        lambda a, b: a.kind and a.molar_dimension == b.molar_dimension and isclose(a.scale, b.scale),
    )


def _agree(units: Collection[str]) -> bool:
    """Whether one LOINC code can suit them all, as far as they are read."""
    return _all_alike(units, lambda a, b: a.molar_dimension == b.molar_dimension or not (a.kind and b.kind))


def _all_alike(units: Iterable[str], alike: Callable[[Unit, Unit], object]) -> bool:
    """Whether every two spellings are `alike` in some reading of each."""
    pairs = combinations((read_unit(unit).readings for unit in units), 2)
    return all(any(starmap(alike, product(*pair))) for pair in pairs)
