"""Checks a whole review against the warehouse before anything is written."""

import logging
import re
from collections import defaultdict
from collections.abc import Collection

from omop_gram.labs.review import usagi
from omop_gram.labs.review.decisions import Decision, Key
from omop_gram.labs.review.verdicts import Problem, Review, RowError, looks_like_a_spreadsheets_work
from omop_gram.warehouse.layouts import Layout
from omop_gram.warehouse.writeback.targets import TargetConcepts

log = logging.getLogger(__name__)

UNIT_IS_MEANT = "unit-ok"  # In the comment, which Usagi, the page and a spreadsheet all let a person write.
_DOMAINS_OF_RESULTS = {"Unit", "Meas Value", "Meas Value Operator"}


def validated(review: Review, vocabulary: TargetConcepts, in_use: Collection[Key], layout: Layout) -> list[Decision]:
    """The decisions of the valid rows, at most one outcome a key, with keys and targets as the warehouse spells them.

    The other rows are added to the review's problems.
    """
    codes = _Codes(in_use, layout)
    review.problems = [it._replace(key=codes.meant(it.key)) for it in review.problems]
    by_key: dict[Key, list[Decision]] = defaultdict(list)
    for decision in review.decisions:
        try:
            key = codes.spelled(decision.key)
            concept = vocabulary.find(decision.target)
            known = {"target": concept.target, "target_name": concept.concept_name} if concept else {}
            by_key[key].append(decision._replace(key=key, units_in_use=codes.units(key), **known))  # type: ignore[arg-type]
        except RowError as error:
            review.problems.append(Problem(decision.file_row, codes.meant(decision.key), str(error)))
    decisions = []
    for of_key in by_key.values():
        outcomes = _outcomes([decision for decision in of_key if decision.verdict != "rejected"], vocabulary)
        for decision in outcomes:
            try:
                _check(decision, outcomes, vocabulary, layout)
            except RowError as error:
                review.problems.append(Problem(decision.file_row, decision.key, str(error)))
        chosen = {decision.target.identity for decision in outcomes}
        decisions += outcomes[:1] + [
            it for it in of_key if it.verdict == "rejected" and it.target.identity not in chosen
        ]
    _check_units(review, decisions, vocabulary)
    decisions = _without_invalid(review, decisions, by_key)
    _warn_of_doubts(decisions)
    return decisions


def _without_invalid(review: Review, decisions: list[Decision], by_key: dict[Key, list[Decision]]) -> list[Decision]:
    """An invalid row takes along the rows that would decide about its results in its place."""
    invalid = {it.file_row for it in review.problems}
    blocking = {scope: it.file_row for it in review.problems for scope in (it.key, it.key.every_unit())}
    for key in blocking.keys() & by_key.keys():
        cause = f"it is left out with row {blocking[key]}, which is about the same results."
        review.problems += [Problem(it.file_row, key, cause) for it in by_key[key] if it.file_row not in invalid]
    return [decision for decision in decisions if decision.key not in blocking]


def _warn_of_doubts(decisions: list[Decision]) -> None:
    approved = [decision for decision in decisions if decision.verdict == "approved"]
    if idle := [it for it in approved if not it.units_in_use or it.key.unit not in (None, *it.units_in_use)]:
        log.warning(
            "%d approved row(s) match no result in the warehouse so far, such as row %d, %s.",
            *(len(idle), idle[0].file_row, idle[0].key),
        )
    if broad := [it for it in approved if it.key.unit is None and len(set(it.units_in_use) - {""}) > 1]:
        log.warning(
            "%d approved row(s) name no unit, and so map results in several: row %d, %s, maps %s.",
            *(len(broad), broad[0].file_row, broad[0].key, " and ".join(filter(None, broad[0].units_in_use))),
        )


def _outcomes(decisions: list[Decision], vocabulary: TargetConcepts) -> list[Decision]:
    """Old Usagi files have no mappingType: a code's unit or value is just one more target beside the test."""

    def is_the_test(decision: Decision) -> bool:
        concept = vocabulary.by_id.get(decision.target.concept_id)
        return not concept or concept.domain_id not in _DOMAINS_OF_RESULTS

    return list(filter(is_the_test, decisions)) or decisions


def _check(decision: Decision, of_its_key: list[Decision], vocabulary: TargetConcepts, layout: Layout) -> None:
    target = decision.target
    if rival := next((it for it in of_its_key if it.target != target), None):
        raise RowError(
            f"{decision.key} has another target in row {rival.file_row}. Keep one, or give each its {usagi.UNIT}."
        )
    if decision.verdict != "approved":
        return
    if vocabulary.is_loaded:
        vocabulary.check(target, vocabulary.find(target))
    if not (layout.maps_by_concept_id or target.loinc):
        raise RowError(
            f"{layout.title} needs a LOINC code, and the warehouse has none for {target}. Give one in {usagi.LOINC}."
        )


def _check_units(review: Review, decisions: list[Decision], vocabulary: TargetConcepts) -> None:
    """A row for every unit answers for the units in use, except those that another row takes away from its target."""
    decided = {it.key for it in decisions if it.verdict != "rejected"}
    rejected = {(it.key, it.target.identity) for it in decisions if it.verdict == "rejected"}
    approvals = [it for it in decisions if it.verdict == "approved" and UNIT_IS_MEANT not in it.comment.lower()]
    approvals = [it for it in approvals if it.key.unit or any(it.units_in_use)]  # Setting up to read units is slow.
    measured = vocabulary.measured(approvals)
    for decision in approvals:
        key, target = decision.key, decision.target
        in_units = (key._replace(unit=unit) for unit in decision.units_in_use)
        left = [it for it in in_units if it not in decided and (it, target.identity) not in rejected]
        units = [it.unit for it in (left if key.unit is None else [key]) if it.unit]
        if target.loinc and (wrong := list(filter(measured[target.loinc].rules_out, units))):
            named = f"{target} ({decision.target_name})" if decision.target_name else target
            remedy = (
                f"Give each unit a row of its own, with {usagi.UNIT}"
                if len(units) > len(wrong)
                else "Choose another target"
            )
            cause = (
                f"the unit {' and '.join(map(repr, wrong))} contradicts {named}, whose property is "
                f"{measured[target.loinc].property}. {remedy}, or write {UNIT_IS_MEANT} in the comment if it is meant."
            )
            review.problems.append(Problem(decision.file_row, key, cause))


class _Codes:
    """The lab codes that the warehouse's results have."""

    def __init__(self, in_use: Collection[Key], layout: Layout) -> None:
        self._layout = layout
        self._units: dict[Key, set[str]] = defaultdict(set)
        self._sources: dict[str, set[str]] = defaultdict(set)
        for key in in_use:
            self._units[key.every_unit()].add(key.unit or "")
            self._sources[key.code].add(key.source)
        self._lookalikes = {_skeleton(code): code for code in self._sources}

    def units(self, key: Key) -> tuple[str, ...]:
        return tuple(sorted(self._units.get(key.every_unit(), ())))

    def _lookalike(self, code: str) -> str | None:
        without_thousands = re.sub(r"(?<=\d)[,.'](?=\d{3})", "", code)
        return self._lookalikes.get(_skeleton(code)) or self._lookalikes.get(_skeleton(without_thousands))

    def meant(self, key: Key) -> Key:
        """Whose results a row is about, even if the row cannot be applied."""
        code = key.code if key.code in self._sources else self._lookalike(key.code.strip()) or key.code.strip()
        source = self._layout.split_code(code, key.source)[0]
        return Key(source or min(self._sources.get(code, ()), default=""), code, key.unit)

    def spelled(self, key: Key) -> Key:
        """Fills in a missing source. Refuses a code or unit that misses the warehouse's by what a spreadsheet does."""
        code = key.code if key.code in self._sources else key.code.strip()
        sources = self._sources.get(code, set())
        if not sources and (meant := self._lookalike(code)):
            raise RowError(f"no result has the code {code!r}, but some have {meant!r}. Did a spreadsheet change it?")
        if not sources and looks_like_a_spreadsheets_work(code):
            raise RowError(f"sourceCode is {code!r}: a spreadsheet rounded it or took it for a date.")
        if not key.source and "" not in sources and len(sources) > 1:
            raise RowError(f"{code!r} is a code of {' and of '.join(sorted(sources))}. Say which in {usagi.SOURCE}.")
        key = self.meant(key)
        units = self.units(key)
        if key.unit is None or key.unit in units:
            return key
        if key.unit == "":  # Proposed from a list of codes that gave no units.
            return key.every_unit() if len(units) == 1 else key
        unit = key.unit.strip()
        if unit == self._layout.null_unit:
            return key._replace(unit="")
        meant = next((known for known in units if known and _skeleton(known) == _skeleton(unit)), unit)
        if unit not in units and meant != unit:
            raise RowError(f"no result of {code!r} has the unit {unit!r}, but some have {meant!r}.")
        return key._replace(unit=unit)


def _skeleton(text: str) -> str:
    """What is left of a code after a spreadsheet drops its zeros, changes its case, or garbles its accents."""
    plain = re.sub(r"[^!-~]|\?", "", text).lower()
    if re.fullmatch(r"\d+[.,]\d*", plain):
        plain = plain.replace(",", ".").rstrip("0").rstrip(".")
    return plain.lstrip("0") or text
