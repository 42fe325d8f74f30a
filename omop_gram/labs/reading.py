"""What a local name says: its specimen, and its other words as written and in LOINC's English."""

import re
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from functools import cache

from omop_gram.labs import lexicon
from omop_gram.labs.words import stem, word_lists

Phrase = tuple[str, ...]
MOST_SENSES = 3
LONGEST_PHRASE = 5
_LEADING_MARK = re.compile(r"\s*(?:([a-z]{1,4})\s*[-–—_]|([usp])\s)[-\s]*(?=\w)")  # P-Na, dU -Prot, U Creat
_TRAILING_MARK = re.compile(r"(?:\(([a-z]{1,2})\)|\[([a-z]{1,2})\]|\bi\. ?([a-z])\.?|[,/_] ?([usp])|[- ](u))\s*$")
_TIMED = re.compile(r"24\s*-?(h|u|st|t|or)|^[dc]u\s*-|dygn|dogn|døgn|sammel|verzamel|vrk|vuorokau|\btimed")
_VAGUE_FIRST = ("blood", "whole blood", "serum or plasma", "red blood cells", "venous blood", "body fluid", "urine")


@dataclass(frozen=True)
class Reading:
    wordings: tuple[Phrase, ...]  # As written first, then split into parts and translated.
    specimen: str
    timed: bool


class _Lexicon:
    def __init__(self) -> None:
        self.senses: dict[Phrase, list[Phrase]] = {}
        self.fillers: set[str] = set()
        self.specimens: dict[Phrase, str] = {}
        self.marks: dict[str, str] = {}
        self.groups: dict[str, str] = {}
        self.pieces: set[str] = set()
        for row in lexicon.rows("words"):
            (english,) = self._phrases([row["english"]])
            for phrase in self._phrases(lexicon.choices(row["spellings"])):
                if english:
                    self.senses.setdefault(phrase, []).append(english)
                elif len(phrase[0]) > 1:  # A lone letter may be the I of troponin I.
                    self.fillers.update(phrase)
        for row in lexicon.rows("specimens"):
            self.groups[row["specimen"]] = row["group"]
            self.specimens |= dict.fromkeys(self._phrases(lexicon.choices(row["words"])), row["specimen"])
            self.marks |= dict.fromkeys(lexicon.choices(row["marks"]), row["specimen"])

    def _phrases(self, texts: list[str]) -> list[Phrase]:
        lists = word_lists(texts)
        self.pieces.update(word for words in lists for word in words if len(word) > 1 or word.isdigit())
        return [tuple(map(stem, words)) for words in lists]


known = cache(_Lexicon)


def specimen_group(specimen: str) -> str:
    return known().groups.get(specimen, specimen)


def specimens_in(texts: Sequence[str]) -> list[str]:
    """The specimen named by each text that names nothing else, such as a LOINC system."""
    table = known().specimens
    found = []
    for words in word_lists(texts):
        named = [table[phrase] for phrase in _phrases(tuple(map(stem, words)), table) if phrase in table]
        found.append(_most_specific(named))
    return found


def read_names(names: Sequence[str], specimens: Sequence[str], vocabulary: Container[str] = ()) -> list[Reading]:
    """`vocabulary` holds whole words, as `words.split` gives them, into which a compound may be cut."""
    marks, rests = zip(*map(_take_mark, names), strict=True) if len(names) else ((), ())
    stated = [
        found or known().marks.get(text.strip().lower(), "")
        for found, text in zip(specimens_in(specimens), specimens, strict=True)
    ]
    cut = cache(lambda word: _cut_compound(word, vocabulary))
    readings = []
    for name, specimen, column, mark, words in zip(names, specimens, stated, marks, word_lists(rests), strict=True):
        written, _, in_written = _interpret(tuple(map(stem, words)))
        parts, translations, in_parts = _interpret(tuple(stem(part) for word in words for part in cut(word)))
        wordings = tuple(dict.fromkeys(wording for wording in (written, parts, *translations) if wording))
        found = _most_specific([column, mark, *(in_written or in_parts)])
        readings.append(Reading(wordings, found, bool(_TIMED.search(f"{name} {specimen}".lower()))))
    return readings


def _take_mark(name: str) -> tuple[str, str]:
    name = name.lower()
    for found in (_LEADING_MARK.match(name), _TRAILING_MARK.search(name)):
        if found and (specimen := known().marks.get(found[found.lastindex or 0])):
            return specimen, name[: found.start()] + name[found.end() :]
    return "", name


def _most_specific(specimens: list[str]) -> str:
    order = ("", *_VAGUE_FIRST)
    return max(specimens, key=lambda name: order.index(name) if name in order else len(order), default="")


def _phrases(words: Phrase, *tables: Container[Phrase]) -> Iterator[Phrase]:
    """The words from left to right, joined into the longest phrases that the tables hold."""
    while words:
        sizes = range(min(LONGEST_PHRASE, len(words)), 1, -1)
        size = next((size for size in sizes if any(words[:size] in table for table in tables)), 1)
        yield words[:size]
        words = words[size:]


def _interpret(words: Phrase) -> tuple[Phrase, list[Phrase], list[str]]:
    """The words that name the test, their translations, and the specimens that the other words name."""
    table = known()
    phrases = list(_phrases(words, table.senses, table.specimens))
    places = [phrase for phrase in phrases if phrase in table.specimens and phrase not in table.senses]
    specimens = [table.specimens[phrase] for phrase in phrases if phrase in places or _says_both(phrase)]
    named = [phrase for phrase in phrases if phrase not in places]
    telling = [phrase for phrase in named if len(phrase) > 1 or phrase[0] not in table.fillers] or named or phrases
    options = [table.senses.get(phrase, [phrase]) for phrase in telling]
    translations = [[senses[min(turn, len(senses) - 1)] for senses in options] for turn in range(MOST_SENSES)]
    return _joined(telling), [_joined(translation) for translation in translations], specimens


def _says_both(phrase: Phrase) -> bool:
    """Protéinurie names a test and its specimen."""
    return known().specimens.get(phrase, "red blood cells") != "red blood cells"


def _joined(phrases: list[Phrase]) -> Phrase:
    words = tuple(dict.fromkeys(word for phrase in phrases for word in phrase))
    return tuple(word for word in words if word not in known().fillers) or words


def _cut_compound(word: str, vocabulary: Container[str]) -> list[str]:
    """Serumkreatinin as serum and kreatinin. Abbreviations count as parts only when nothing is left over."""
    pieces = known().pieces
    if len(word) < 4 or word in pieces or word in vocabulary or (stem(word),) in known().senses:
        return [word]

    def is_long(part: str) -> bool:
        return (len(part) > 3 and part in pieces) or (len(part) > 4 and part in vocabulary)

    for shortest in (2, 4):
        best: list[tuple[float, tuple[tuple[str, bool], ...]]] = [(0, ())]
        for end in range(1, len(word) + 1):
            options = [(best[-1][0] + 1, (*best[-1][1], (word[end - 1], False)))]
            for start in range(max(0, end - 25), end):
                part = word[start:end]
                if (long := is_long(part)) or part.isdigit() or (len(part) >= shortest and part in pieces):
                    options.append((best[start][0] + (1.5 if long else 1.9), (*best[start][1], (part, True))))
            best.append(min(options))
        parts = best[-1][1]
        if all(is_word for _, is_word in parts) and len(parts) <= 1 + len(word) / 3:
            break
    spaced = "".join(f" {part} " if is_word else part for part, is_word in parts).split()
    words = {part for part, is_word in parts if is_word}
    # A letter or two after a long part is a case ending or a link (Kreatinin-s-), not a word.
    return [part for n, part in enumerate(spaced) if part in words or len(part) > 2 or not n or len(spaced[n - 1]) < 6]
