"""Takes national marks and fillers off ICD-10 codes: `I50.-`, `E11.2†`, `A17.8+G63.2*`, `I10X`, `G632A`, `I50.9 VL`."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from omop_gram.terminology import icd

CERTAINTY_LETTERS = frozenset("VAGZ")  # Germany's: suspected, ruled out, confirmed, and the state after a disease.

# A dash before a code or digit would make a range. France fills the fourth place with a plus: R53.+0.
_MARKS = re.compile(r"\.?\+\d\b|\.?[-–_]+(?![A-Z]?\d)|\.(?!\w)|[\s†‡✝+*∗!#()\[\],;/|]")
_DECIMAL_COMMA = re.compile(r"(?<=[A-Z]\d\d),(?=\d)")
# Certainty, the side (left, right, both), and the UK's dagger and asterisk (D, A).
_LETTERS = re.compile(r"[VAGZD]?[LRB]?|[LRB][VAGZ]")
_LETTERED = re.compile(r"(?P<code>[A-Z]\d\d(\.?\d\d?)?)\.?(?P<filler>X?)(?P<letters>[A-Z]{0,2})", re.ASCII)
# ICD-10-CM keeps adding codes such as G35.D and C83.3A, which the packaged list may lack.
_NEWER_CODE = re.compile(r"[A-Z]\d\d\.?[ABDZ]|C8\d\.?\dA")
_DANISH_PREFIX = re.compile(r"D(?=[A-Z]\d\d)", re.ASCII)  # DI509 is I50.9.
_DANISH = re.compile(r"D(?P<category>[A-TZ]\d\d)\.?\w{0,4}", re.ASCII)  # Local codes such as DX001 do not count.


class Marked(NamedTuple):
    code: str
    certainty: str = ""


def unmarked(text: str, *, german: bool = False, danish: bool = False) -> list[Marked]:
    """The codes in a text, or the text itself if it is anything else. A pair's last certainty letter is for both.

    Other countries also end codes with letters, so one that touches its code gives the certainty only if `german`.
    """
    found: list[Marked] = []
    for word in (it[1:] if danish and _DANISH_PREFIX.match(it) else it for it in _words(text)):
        if found and _LETTERS.fullmatch(word):
            found[-1] = Marked(found[-1].code, _certainty(word) or found[-1].certainty)
        elif icd.read(icd.ICD10, word) or _LETTERED.fullmatch(word):
            found.append(_without_letters(word, german))
        else:
            return [Marked(text)]
    return [Marked(code, certainty or found[-1].certainty) for code, certainty in found] or [Marked(text)]


def ends_in_certainty(texts: Iterable[str]) -> bool:
    """Whether a warehouse's codes carry Germany's letters. Sweden's end in G too, but more often in C, E, F or W."""
    endings = Counter(
        letter
        for text in texts
        for word in _words(text)
        if (parts := _LETTERED.fullmatch(word)) and parts["letters"] and not icd.is_listed(icd.ICD10, word)
        for letter in parts["letters"]
    )
    return endings["G"] + endings["V"] > sum(count for letter, count in endings.items() if letter not in "VAGZDLRB")


def are_danish(texts: Iterable[str]) -> bool:
    """Whether most of a warehouse's codes start with Denmark's D. A few that do may be local ones, such as DM10."""
    found = [_DANISH.fullmatch(word) for text in set(texts) for word in _words(text)[:1]]
    return sum(bool(it and icd.is_listed(icd.ICD10, it["category"])) for it in found) > len(found) / 2


def _words(text: str) -> list[str]:
    return _MARKS.sub(" ", _DECIMAL_COMMA.sub(".", text.upper())).split()


def _without_letters(word: str, german: bool) -> Marked:
    parts = _LETTERED.fullmatch(word)
    if not parts or not _LETTERS.fullmatch(letters := parts["letters"]):
        return Marked(word)
    if letters and (icd.is_listed(icd.ICD10, word) or (not german and _NEWER_CODE.fullmatch(word))):
        return Marked(word)
    return Marked(parts["code"], _certainty(letters) if german and not parts["filler"] else "")


def _certainty(letters: str) -> str:
    return "".join(CERTAINTY_LETTERS.intersection(letters))
