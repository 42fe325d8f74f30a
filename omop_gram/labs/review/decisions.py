"""What was decided about lab codes, and where a series of decisions leaves each of them."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import date, datetime
from typing import Literal, NamedTuple

AUTHOR = "omop-gram"  # Who decided, when no person did.
KEY_VERSION = 2  # In version 1, a key's unit was only what unit_source_value or units_cd held.
ON_HOLD = ("review", "unit_review")


class Key(NamedTuple):
    source: str
    code: str
    unit: str | None  # None stands for every unit, "" for the results that have none.

    def every_unit(self) -> Key:
        return Key(self.source, self.code, None)

    def __str__(self) -> str:
        return repr(self.code) + ("" if self.unit is None else f" in {self.unit!r}" if self.unit else " without a unit")


class Target(NamedTuple):
    """A warehouse without OMOP's vocabulary has no ids (0), and a target outside LOINC has no LOINC code ("")."""

    concept_id: int = 0
    loinc: str = ""

    @property
    def identity(self) -> str | int:
        return self.loinc or self.concept_id

    def __str__(self) -> str:
        return f"LOINC {self.loinc}" if self.loinc else f"concept {self.concept_id}"


class Decision(NamedTuple):
    key: Key
    # An approval is on hold as "review" when the vocabulary no longer has its target, and as "unit_review" when its
    # results prove to have other units. A key that has lost its results to other keys is "withdrawn" or "renamed".
    verdict: Literal["approved", "rejected", "no_match", "review", "unit_review", "withdrawn", "renamed"]
    target: Target
    name: str = ""
    target_name: str = ""
    decided_by: str = AUTHOR
    decided_at: datetime | None = None
    evidence: str = ""
    comment: str = ""
    file_row: int = 0
    key_version: int = KEY_VERSION
    may_replace: bool = True  # Release 0.1.0 promised its reviewers that a backfill replaces no concept.
    # The rest is filled in as it goes into the ledger.
    source_vocabulary_id: str = AUTHOR  # For source_to_concept_map.
    units_in_use: tuple[str, ...] = ()  # Those that the code's results had at the time.
    vocabulary_version: str = ""
    step: int = 0
    recorded_at: datetime = datetime.min


class Retirement(NamedTuple):
    day: date
    replaced: bool


@dataclass
class Standing:
    """The outcome of decisions taken in order."""

    current: dict[Key, Decision] = field(default_factory=dict)
    rejected: dict[Key, dict[str | int, Decision]] = field(default_factory=lambda: defaultdict(dict))
    retired: dict[Key, dict[Target, Retirement]] = field(default_factory=lambda: defaultdict(dict))
    last_approved: dict[Key, Decision] = field(default_factory=dict)

    @classmethod
    def after(cls, decisions: Iterable[Decision]) -> Standing:
        standing = cls()
        for decision in decisions:
            standing.take(decision)
        return standing

    @property
    def approved(self) -> dict[Key, Decision]:
        return {key: decision for key, decision in self.current.items() if decision.verdict == "approved"}

    @property
    def on_hold(self) -> list[Decision]:
        return [decision for decision in self.current.values() if decision.verdict in ON_HOLD]

    def take(self, decision: Decision) -> None:
        key, target = decision.key, decision.target
        before = self.current.get(key)
        if decision.verdict == "renamed":
            for by_key in (self.current, self.retired, self.last_approved):
                by_key.pop(key, None)
            return
        if decision.verdict == "rejected":
            self.rejected[key][target.identity] = decision
            if not before or before.verdict == "no_match" or before.target.identity != target.identity:
                return
            del self.current[key]
        elif decision.verdict == "withdrawn":
            self.current.pop(key, None)
        else:
            self.current[key] = decision
        if before and before.verdict == "approved":
            self.retired[key][before.target] = Retirement(decision.recorded_at.date(), decision.verdict == "approved")
        if decision.verdict == "approved":
            self.last_approved[key] = decision
            self.retired.get(key, {}).pop(target, None)
            self.rejected.get(key, {}).pop(target.identity, None)

    def take_news(self, review: list[Decision]) -> list[Decision]:
        """Takes, and returns, those of one review's decisions that change something. People's come first.

        A new word on every unit of a code also replaces what earlier reviews said of single units.
        """
        reviewed = {decision.key for decision in review}
        earlier: dict[Key, list[Decision]] = defaultdict(list)
        for key, decision in self.current.items():
            if key not in reviewed and key.unit is not None:
                earlier[key.every_unit()].append(decision)
        news = []
        for decision in sorted(review, key=lambda decision: decision.decided_by == AUTHOR):
            is_news = self._is_news(decision)
            # Said again, it answers only for the units that have been put on hold since.
            open_to_it = [it for it in earlier.get(decision.key, []) if is_news or it.verdict == "unit_review"]
            in_units = [decision._replace(key=it.key, name=it.name) for it in open_to_it if self._reaches(decision, it)]
            for taken in [*[decision] * is_news, *filter(self._is_news, in_units)]:
                self.take(taken)
                news.append(taken)
        return news

    def _reaches(self, of_every_unit: Decision, of_one_unit: Decision) -> bool:
        """A rejection reaches the units that have its target. An approval spares those that it was rejected for."""
        if of_every_unit.verdict == "rejected":
            return of_one_unit.target.identity == of_every_unit.target.identity
        return of_every_unit.target.identity not in self.rejected.get(of_one_unit.key, ())

    def _is_news(self, decision: Decision) -> bool:
        """Whether taking it would change anything. A program's choice never overrules a person's."""
        key, before = decision.key, self.current.get(decision.key)
        if decision.verdict == "rejected":
            return decision.target.identity not in self.rejected.get(key, ())
        if decision.decided_by == AUTHOR:
            earlier = before or self.current.get(key.every_unit())
            by_a_person = earlier is not None and earlier.decided_by != AUTHOR and earlier.verdict not in ON_HOLD
            if by_a_person or self.rejects(key, decision.target):
                return False
        return before is None or _gist(before) != _gist(decision)

    def rejects(self, key: Key, target: Target) -> bool:
        return any(target.identity in self.rejected.get(scope, ()) for scope in (key, key.every_unit()))

    def is_overtaken(self, decision: Decision) -> bool:
        """Whether it is an approval older than what a person has said against it, as in an old file."""
        key, identity, current = decision.key, decision.target.identity, self.current.get(decision.key)
        against = current if current and current.target.identity != identity else None
        against = self.rejected.get(key, {}).get(identity, against)
        if decision.verdict != "approved" or not against or against.decided_by == AUTHOR:
            return False
        return bool(decision.decided_at and against.decided_at and decision.decided_at < against.decided_at)

    def mapping(self, key: Key) -> Decision | None:
        """The approval that governs a code's results in one unit. What was said of that unit comes first."""
        decision = self.current.get(key) or self.current.get(key.every_unit())
        if decision and decision.verdict == "approved" and decision.target.identity not in self.rejected.get(key, ()):
            return decision
        return None

    def mapped_whole(self) -> dict[Key, Decision]:
        """The codes (as `every_unit`) that have one target in all their units, each with an approval that says so.

        Only these can go into a table that has no column for the unit. Unreviewed results without a unit do not count.
        """
        keys: dict[Key, set[Key]] = defaultdict(set)
        for key in [*self.current, *self.rejected]:
            keys[key.every_unit()].add(key)
        in_use: dict[Key, set[Key]] = defaultdict(set)
        for key, decision in self.approved.items():
            in_use[key.every_unit()].update(Key(key.source, key.code, unit) for unit in decision.units_in_use)
        whole = {}
        for code, used in in_use.items():
            scopes = keys[code] - {code} | {key for key in used if key.unit}
            mappings, general = [self.mapping(key) for key in scopes], self.mapping(code)
            # What was said of every unit counts for nothing once each unit in use has a decision of its own.
            if general and not (used and all(key in self.current for key in used)):
                mappings.append(general)
            approvals = [decision for decision in mappings if decision]
            if len(approvals) == len(mappings) and len({it.target.identity for it in approvals}) == 1:
                first = min(approvals, key=lambda it: (it.step, it.file_row, it.key.unit or ""))
                whole[code] = general if general and general.target.identity == first.target.identity else first
        return whole


def _gist(it: Decision) -> tuple[object, ...]:
    return it.verdict, it.target, it.name, it.decided_by == AUTHOR, it.source_vocabulary_id, it.may_replace
