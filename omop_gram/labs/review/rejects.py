"""What becomes of a review's invalid rows: they stop it, or are listed in a file and left out."""

import filecmp
import logging
from collections import defaultdict
from itertools import count, takewhile
from pathlib import Path
from typing import Any

from omop_gram.errors import InputError
from omop_gram.labs.review import usagi
from omop_gram.labs.review.verdicts import Review

log = logging.getLogger(__name__)

PROBLEMS_SHOWN = 20
PROBLEM, FILE_ROW = "ADD_INFO:problem", "ADD_INFO:file_row"


def set_aside(review: Review, *, skip_invalid: bool = False, path: str | Path | None = None) -> dict[str, Any]:
    """Refuses a review with invalid rows, unless told to skip them. Returns the figures for a summary."""
    if not review.problems:
        return {}
    causes = _causes_by_row(review)
    if path:
        _write(review, causes, path)
    elif skip_invalid:
        path = _write_under_a_free_name(review, causes)
    if not skip_invalid:
        raise InputError(_refusal(review, causes))
    log.warning("%d row(s) of %s are invalid and left out. %s says why.", len(causes), review.file, path)
    return {"rows_rejected": len(causes), "rejects_file": str(path)}


def _causes_by_row(review: Review) -> dict[int, str]:
    causes: dict[int, set[str]] = defaultdict(set)
    for problem in review.problems:
        causes[problem.file_row].add(problem.cause)
    return {row: " ".join(sorted(causes[row])) for row in sorted(causes)}


def _refusal(review: Review, causes: dict[int, str]) -> str:
    shown = list(causes)[:PROBLEMS_SHOWN]
    keys = usagi.keys(review.rows.loc[shown])
    lines = [f"  {key}, row {row}: {causes[row]}" for row, key in zip(shown, keys, strict=True)]
    more = [f"  and {len(causes) - len(shown):,} more"] if len(causes) > len(shown) else []
    hint = "With --skip-invalid the other rows are applied, and all of these are listed in a file."
    return "\n".join([f"{review.file} cannot be applied, and nothing was changed:", *lines, *more, hint])


def _write_under_a_free_name(review: Review, causes: dict[int, str]) -> Path:
    """In the working directory. An earlier list stays, since someone may be correcting it, and none is kept twice."""

    def numbered(number: int) -> Path:
        return Path(f"{Path(review.file).stem}.rejects{f'-{number}' if number > 1 else ''}.csv")

    taken = list(takewhile(lambda path: path.exists(follow_symlinks=False), map(numbered, count(1))))
    _write(review, causes, free := numbered(len(taken) + 1))
    if same := next((path for path in taken if path.is_file() and filecmp.cmp(path, free, shallow=False)), None):
        free.unlink()
    return same or free


def _write(review: Review, causes: dict[int, str], path: str | Path) -> None:
    """A Usagi file again, so that the rows can be corrected and applied by themselves."""
    if Path(path).is_file() and (held := Path(path).read_bytes()) and PROBLEM.encode() not in held:
        raise InputError(f"{path} is no list of rejects, and would be overwritten. Give --rejects another name.")
    rows = review.rows.loc[list(causes)].assign(**{PROBLEM: list(causes.values()), FILE_ROW: list(causes)})
    usagi.write_rows(rows[list(dict.fromkeys(["sourceCode", "sourceName", PROBLEM, FILE_ROW, *rows]))], path)
