"""Reads a person's decisions out of a Usagi file, whether Usagi, the review page or a spreadsheet saved it last."""

import getpass
import re
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from omop_gram.labs.review import usagi
from omop_gram.labs.review.decisions import AUTHOR, Decision, Key, Target

_UNDECIDED = {"UNCHECKED", "AUTO_MAPPED", "AUTO_MAPPED_TO_1", "INVALID_TARGET", ""}
_DECIDED = {"APPROVED", "FLAGGED", "IGNORED"}
_OF_THE_TEST = {"MAPS_TO", "EVENT", ""}
_OF_ITS_RESULT = {f"MAPS_TO_{part}" for part in ("VALUE", "UNIT", "OPERATOR", "TYPE", "NUMBER")} | {"VALUE", "UNIT"}
_FORMULA_ERRORS = {"#NAME?", "#VALUE!", "#REF!", "#DIV/0!"}
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_ROUNDED_OR_DATE = re.compile(
    rf"(?i)\d([.,]\d+)?E\+\d+|\d\d?-{_MONTH}(-\d+)?|{_MONTH}-\d+|\d+([./-])\d\d?\5\d+( [\d:]+)?"
)

Row = dict[str, str]


class RowError(Exception):
    """Why one row cannot be applied."""


class Problem(NamedTuple):
    file_row: int
    key: Key
    cause: str


@dataclass
class Review:
    """A file's rows, its decisions, and its problems so far: they are collected so that all can be listed at once."""

    file: str
    rows: pd.DataFrame
    decisions: list[Decision] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    skipped: int = 0


def read_review(path: str | Path, *, accept_confident: bool = False, encoding: str | None = None) -> Review:
    """APPROVED gives a target, or says that none fits. FLAGGED rejects its target. Other rows decide nothing."""
    table = usagi.read_usagi(path, encoding)
    review, user = Review(str(path), table), _user()
    names = table.columns.tolist()
    rows = (dict(zip(names, cells, strict=True)) for cells in table.to_numpy().tolist())
    for number, key, row in zip(table.index.tolist(), usagi.keys(table), rows, strict=True):
        blank = Decision(key, "approved", Target(), decided_by=user, file_row=number)
        try:
            decisions = _decisions(blank, row, accept_confident)
        except RowError as error:
            review.problems.append(Problem(number, key, str(error)))
        else:
            review.decisions += decisions
            review.skipped += not decisions
    return review


def looks_like_a_spreadsheets_work(code: str) -> bool:
    return bool(_ROUNDED_OR_DATE.fullmatch(code))


def _decisions(blank: Decision, row: Row, accept_confident: bool) -> list[Decision]:
    status = _one_of(row, "mappingStatus", _DECIDED | _UNDECIDED)
    confident = accept_confident and status == "UNCHECKED" and row[usagi.CONFIDENCE] == "confident"
    is_decided = status in _DECIDED or confident
    if not is_decided or _one_of(row, "mappingType", _OF_THE_TEST | _OF_ITS_RESULT) in _OF_ITS_RESULT:
        return []
    _check_code(blank.key, row)
    saved = _saved_target(row)
    target = Target() if status == "IGNORED" else _target(row, saved)
    decision = blank._replace(
        target=target,
        name=row["sourceName"].strip(),
        target_name=row["conceptName"] if saved is None or target == saved else "",
        decided_by=row["statusSetBy"].strip() or blank.decided_by,
        decided_at=_moment(row["statusSetOn"]),
        evidence=row[usagi.EVIDENCE] if saved is None or target == saved else "",
        comment=row["comment"],
    )
    if "\0" in "".join(row.values()):
        raise RowError("it holds a NUL character, which databases cannot store.")
    if confident:
        return [decision._replace(decided_by=AUTHOR)] if target == saved else []
    # Putting another target in the place of a proposal rejects the proposal.
    rejected = {saved} - {target} | ({target} if status == "FLAGGED" else set())
    decisions = [
        decision._replace(verdict="rejected", target=it) for it in sorted(filter(None, rejected)) if it.identity
    ]
    if status != "FLAGGED":
        decisions.append(decision if target.identity else decision._replace(verdict="no_match"))
    return decisions


def _one_of(row: Row, column: str, known: set[str]) -> str:
    if (word := row[column].strip().upper()) not in known:
        raise RowError(f"{column} is {row[column]!r}, which is none of {', '.join(sorted(known - {''}))}.")
    return word


def _check_code(key: Key, row: Row) -> None:
    if not key.code.strip():
        raise RowError("sourceCode is empty.")
    if broken := {key.code, key.unit} & _FORMULA_ERRORS:
        raise RowError(
            f"it holds {broken.pop()}: a spreadsheet took the code or unit for a formula. Retype it as text."
        )
    exact = row[usagi.EXACT_CODE].removeprefix("code:")
    if exact not in ("", key.code) and (
        looks_like_a_spreadsheets_work(key.code) or not re.search(r"[^\d\W]{4}", key.code)
    ):
        raise RowError(
            f"sourceCode is {key.code!r} but was written as {exact!r}: a spreadsheet may have changed it. "
            f"Type it again as text, or clear {usagi.EXACT_CODE} if you meant the change."
        )


def _saved_target(row: Row) -> Target | None:
    saved = re.fullmatch(r"LOINC:(\S*) concept:([0-9]{1,18})", row[usagi.SAVED].strip())
    return saved and Target(int(saved[2]), saved[1])


def _target(row: Row, saved: Target | None) -> Target:
    """Usagi changes conceptId and leaves the LOINC column stale; in a spreadsheet it can be the other way round."""
    concept_id, loinc = _concept_and_loinc(row)
    if saved and loinc == saved.loinc and concept_id != saved.concept_id:
        return Target(concept_id)
    retyped = saved is not None and loinc != saved.loinc
    if saved and retyped and loinc and 0 != concept_id == saved.concept_id:
        raise RowError(
            f"{usagi.LOINC} was changed to {loinc}, but conceptId is still {concept_id}. Set conceptId to 0."
        )
    if loinc and not concept_id and not retyped:
        if row["equivalence"].strip().upper() == "UNMATCHED":
            return Target()
        if row["conceptName"] == "Unmapped":
            raise RowError(f"conceptName says Unmapped but {usagi.LOINC} says {loinc}. Clear the one that is wrong.")
    return Target(concept_id, loinc)


def _concept_and_loinc(row: Row) -> tuple[int, str]:
    written, loinc = _without_prefix(row["conceptId"]), _without_prefix(row[usagi.LOINC])
    if usagi.is_loinc(written):
        return 0, written
    number = re.fullmatch(r"([0-9]{0,18}|[0-9]{1,3}(?:[,.\s][0-9]{3}){1,4})(?:[.,]0{1,2})?", written)
    if not number:
        raise RowError(f"conceptId is {written!r}, not a whole number{_hint(written)}.")
    concept_id = int(re.sub(r"\D", "", number[1]) or 0)
    code = _without_prefix(row.get("conceptCode", ""))  # It may be of any vocabulary.
    if not loinc and (usagi.is_loinc(code) or (not concept_id and code != "0")):
        loinc = code
    if loinc and not usagi.is_loinc(loinc):
        raise RowError(f"{loinc!r} is not a LOINC code with a correct check digit{_hint(loinc)}.")
    return concept_id, loinc


def _without_prefix(cell: str) -> str:
    return re.sub(r"(?i)^LOINC[: ]\s*", "", cell.strip())


def _hint(cell: str) -> str:
    hint = ": a spreadsheet rounded it or took it for a date. Format the column as text and retype it"
    return hint if looks_like_a_spreadsheets_work(cell) else ""


def _moment(milliseconds: str) -> datetime | None:
    try:
        seconds = float(milliseconds.replace(",", ".")) / 1000
        return datetime.fromtimestamp(seconds, UTC).replace(tzinfo=None) if seconds > 0 else None
    except ValueError, OverflowError, OSError:
        return None


def _user() -> str:
    try:
        return f"account {getpass.getuser()}"
    except KeyError, OSError:  # A container's user may have no name.
        return "unknown"
