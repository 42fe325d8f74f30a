"""Checks a whole review against the warehouse before anything is written."""

import logging
import re
from collections import defaultdict
from collections.abc import Collection

from omop_gram.labs import usagi
from omop_gram.labs.decisions import Decision, Key
from omop_gram.labs.verdicts import Review, RowError, looks_like_a_spreadsheets_work
from omop_gram.warehouse.connection import Layout
from omop_gram.warehouse.terminology import split_prefix
from omop_gram.warehouse.writeback.local_concepts import CODE_LENGTH
from omop_gram.warehouse.writeback.targets import Vocabulary

log = logging.getLogger(__name__)

_DOMAINS_OF_RESULTS = {"Unit", "Meas Value", "Meas Value Operator"}


def validated(review: Review, vocabulary: Vocabulary, in_use: Collection[Key], layout: Layout) -> list[Decision]:
    """The review's decisions, at most one outcome a key, with keys and targets as the warehouse spells them."""
    codes = _Codes(in_use)
    by_key: dict[Key, list[Decision]] = defaultdict(list)
    for decision in review.decisions:
        try:
            key = codes.spelled(decision.key)
            key = key._replace(source=split_prefix(key.code)[0]) if layout == "i2b2" else key
            concept = vocabulary.find(decision.target)
            known = {"target": concept.target, "target_name": concept.concept_name} if concept else {}
            by_key[key].append(decision._replace(key=key, units_in_use=codes.units(key), **known))  # type: ignore[arg-type]
        except RowError as error:
            review.problems.append((decision.file_row, str(error)))
    decisions = []
    for of_key in by_key.values():
        outcomes = _outcomes([decision for decision in of_key if decision.verdict != "rejected"], vocabulary)
        for decision in outcomes:
            try:
                _check(decision, outcomes[0], vocabulary, layout)
            except RowError as error:
                review.problems.append((decision.file_row, str(error)))
        chosen = {decision.target.identity for decision in outcomes}
        decisions += outcomes[:1] + [
            it for it in of_key if it.verdict == "rejected" and it.target.identity not in chosen
        ]
    review.refuse_if_faulty()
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
    return decisions


def _outcomes(decisions: list[Decision], vocabulary: Vocabulary) -> list[Decision]:
    """Old Usagi files have no mappingType: a code's unit or value is just one more target beside the test."""

    def is_the_test(decision: Decision) -> bool:
        concept = vocabulary.by_id.get(decision.target.concept_id)
        return not concept or concept.domain_id not in _DOMAINS_OF_RESULTS

    return list(filter(is_the_test, decisions)) or decisions


def _check(decision: Decision, first: Decision, vocabulary: Vocabulary, layout: Layout) -> None:
    key, target = decision.key, decision.target
    if target != first.target:
        raise RowError(f"{key} has another target in row {first.file_row}. Keep one, or give each its {usagi.UNIT}.")
    if decision.verdict != "approved":
        return
    if len(key.code) > CODE_LENGTH:
        raise RowError(f"sourceCode {key.code!r} is too long: {len(key.code)} characters, where {CODE_LENGTH} fit.")
    if vocabulary.is_loaded:
        vocabulary.check(target, vocabulary.find(target))
    if layout == "i2b2" and not target.loinc:
        raise RowError(f"i2b2 needs a LOINC code, and the warehouse has none for {target}. Give one in {usagi.LOINC}.")


class _Codes:
    """The lab codes that the warehouse's results have."""

    def __init__(self, in_use: Collection[Key]) -> None:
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
        key = Key(key.source or min(sources, default=""), code, key.unit)
        units = self.units(key)
        if key.unit is None or key.unit in units:
            return key
        if key.unit == "":  # Proposed from a list of codes that gave no units.
            return key.every_unit() if len(units) == 1 else key
        unit = key.unit.strip()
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
