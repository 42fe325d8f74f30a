"""What a local name says: its specimen, and its other words as written and in LOINC's English."""

import re
from collections.abc import Collection, Container, Iterator, Sequence
from dataclasses import dataclass
from functools import cache

from omop_gram.labs import lexicon
from omop_gram.labs.text.compounds import Cutter
from omop_gram.labs.text.words import stem, word_lists

Phrase = tuple[str, ...]
MOST_SENSES = 3
LONGEST_PHRASE = 10
MOST_WORDS = 24
LONGEST_ABBREVIATED = 12  # A longer word is no run of abbreviations.
# P-Na, P(aB)-Na, U Creat, UA Protein
_LEADING_MARK = re.compile(r"\s*(?:([a-z]{1,4})(?:\(([a-z]{1,3})\))?\s*[-–—_]|([usp]|ua)\s)[-\s]*(?=\w)")
_TRAILING_MARK = re.compile(
    r"(?:\(([a-z]{1,2})\)|\[([a-z]{1,2})\]|\bi\. ?([a-z])\.?|[,/_] ?([usp])|; ?([a-z]{1,3})|[- ](u|sg))\s*$"
)
# Fe-, Li- and B- are specimens only if the site marks many names so. These always are.
_USUAL_MARKS = ("s", "p", "u", "du", "ab", "vb", "fp", "fs", "ua", "sg", "san", "srm", "pla", "uri")
_MARKED_SHARE = 0.15
_FASTING_MARKS = ("fp", "fs", "fb")
_TIMED = re.compile(
    r"\b24\s*-?(?:h|u|st|t|or|god)[a-z]*|^[dc]u(?=\s*-)|\b(?:dygns?|d[oø]gn|sammel|verzamel|vuorokausi)|\b(?:verz|vrk|timed|dzm|dobow\w+)\b"
)
# What names no test: IUPAC's kinds of quantity (c.masa, kat.k.), an enzyme's temperature, a factor, Pt- for patient.
_NOISE = re.compile(
    r"\b(?:c|fr)\. ?(?:sust|subst|masa|massa|cat|n[uú]m|arb|vol)\b|\b(?:kat|arb)\. ?k\b|\(ifcc \d+\)|\b37 ?°? ?c\b"
    r"|\bx ?1000\b|['’]s\b|^pt ?[-–—] ?(?=e?gfr|[ck]rea|glu)|\bu-(?=sti)"
)
_VAGUE_FIRST = (
    *("blood", "whole blood", "serum or plasma", "red blood cells", "venous blood", "arterial blood"),
    *("capillary blood", "body fluid", "urine"),
)


@dataclass(frozen=True)
class NameReading:
    wordings: tuple[Phrase, ...]  # As written first, then cut into parts and translated.
    english: Phrase  # The likeliest translation.
    specimen: str
    timed: bool

    @property
    def letters(self) -> str:
        return "".join(self.wordings[0]) if self.wordings else ""


class _Lexicon:
    def __init__(self) -> None:
        self.senses: dict[Phrase, list[Phrase]] = {}
        self.fillers: set[str] = set()
        self.asides: set[Phrase] = set()  # Methods and the like: the test is the same without them.
        self.specimens: dict[Phrase, str] = {}
        self.marks: dict[str, str] = {}
        self.groups: dict[str, str] = {}
        self.words: set[str] = set()
        rows = lexicon.rows("words")
        spellings = iter(self._phrases([text for row in rows for text in lexicon.choices(row["spellings"])]))
        for row, english in zip(rows, self._phrases([row["english"] for row in rows]), strict=True):
            for _, phrase in zip(lexicon.choices(row["spellings"]), spellings, strict=False):
                if row["is_aside"]:
                    self.asides.add(phrase)
                if english and english not in self.senses.setdefault(phrase, []):
                    self.senses[phrase].append(english)
                # The I of troponin I is no filler.
                if not english and (len(phrase[0]) > 1 or not phrase[0].isascii()):
                    self.fillers.update(phrase)
        for row in lexicon.rows("specimens"):
            self.groups[row["specimen"]] = row["group"]
            self.specimens |= dict.fromkeys(self._phrases(lexicon.choices(row["words"])), row["specimen"])
            self.marks |= dict.fromkeys(lexicon.choices(row["marks"]), row["specimen"])
        self.openings = {phrase[:2] for phrase in (*self.senses, *self.specimens)}
        self.completions = self._completions()

    def _phrases(self, texts: list[str]) -> list[Phrase]:
        lists = word_lists(texts)
        self.words.update(words[0] for words in lists if len(words) == 1 and len(words[0]) > 1)
        self.words.update(word for words in lists for word in words if len(word) > 2)
        return [tuple(map(stem, words)) for words in lists]

    def _completions(self) -> dict[str, str]:
        """The start of a word, where all the words that start so mean the same."""
        meanings: dict[str, dict[object, str]] = {}
        for word in sorted(self.words):
            if meaning := self.specimens.get((stem(word),)) or tuple(self.senses.get((stem(word),), ())):
                for end in range(5, len(word)):
                    meanings.setdefault(word[:end], {}).setdefault(meaning, word)
        return {start: next(iter(found.values())) for start, found in meanings.items() if len(found) == 1}


known = cache(_Lexicon)


def specimen_group(specimen: str) -> str:
    return known().groups.get(specimen, specimen)


def specimens_in(texts: Sequence[str]) -> list[str]:
    """The specimen named by each text that names nothing else, such as a LOINC system."""
    table = known().specimens
    phrases = (_phrases(tuple(map(stem, words)), table) for words in word_lists(texts))
    return [_most_specific([table[phrase] for phrase in of_text if phrase in table]) for of_text in phrases]


def read_names(names: Sequence[str], specimens: Sequence[str], whole_words: Collection[str] = ()) -> list[NameReading]:
    """`whole_words`, as `words.split` gives them, are those into which a compound may be cut."""
    table, names = known(), [name.lower() for name in names]
    marks = [_mark(name) for name in names]
    is_custom = sum(bool(mark) for mark, _ in marks) > _MARKED_SHARE * sum(map(bool, names))
    marks = [
        (mark, rest) if is_custom or mark in _USUAL_MARKS else ("", name)
        for (mark, rest), name in zip(marks, names, strict=True)
    ]
    columns = [
        found or table.marks.get(text.strip().lower(), "")
        for found, text in zip(specimens_in(specimens), specimens, strict=True)
    ]
    whole = table.words.union(whole_words)
    cutter, stems = Cutter(whole), set(map(stem, whole))

    @cache
    def read(words: Phrase, mark: str, column: str, timed: bool) -> NameReading:
        cuts = [[word] if stem(word) in stems else cutter.cut(word) for word in words]
        parts = [part if stem(part) in stems else table.completions.get(part, part) for cut in cuts for part in cut]
        scraps = {(part,) for cut in cuts for n, part in enumerate(cut) if _is_scrap(part, n, cut)}
        written, translated, in_written = _interpret(tuple(map(stem, words)))
        cut, cut_and_translated, in_parts = _interpret(tuple(map(stem, parts)), scraps)
        wordings = [written, *translated, cut, *cut_and_translated]
        if mark in _FASTING_MARKS:
            wordings.append((*cut_and_translated[0], stem("fasting")))
        specimen = _most_specific([column, table.marks.get(mark, ""), *in_written, *in_parts])
        return NameReading(tuple(filter(None, dict.fromkeys(wordings))), cut_and_translated[0], specimen, timed)

    lists = word_lists([_TIMED.sub(" ", _NOISE.sub(" ", rest)) for _, rest in marks])
    return [
        read(tuple(words[:MOST_WORDS]), mark, column, bool(_TIMED.search(f"{name} {specimen.lower()}")))
        for words, (mark, _), column, name, specimen in zip(lists, marks, columns, names, specimens, strict=True)
    ]


def _is_scrap(part: str, place: int, cut: Sequence[str]) -> bool:
    """A few letters cut from within a word are seldom an abbreviation: the k of "rack" is no potassium."""
    if len(cut) == 1 or any(other.isdigit() for other in cut):
        return False
    return len(part) < (4 if sum(map(len, cut)) > LONGEST_ABBREVIATED else 3 if place else 2)


def _mark(name: str) -> tuple[str, str]:
    """The letters that stand for a specimen, and the rest of the name."""
    for found in (_LEADING_MARK.match(name), _TRAILING_MARK.search(name)):
        if found and (marks := [mark for mark in found.groups() if mark in known().marks]):
            rest = name[: found.start()] + name[found.end() :]
            if not re.match(r"(?i)(s.?100|p.anca|prot\w* s)\b", name):
                return max(marks, key=lambda mark: known().marks[mark] != "whole blood" and len(mark)), rest
    return "", name


def _most_specific(specimens: list[str]) -> str:
    order = ("", *_VAGUE_FIRST)
    return max(specimens, key=lambda name: order.index(name) if name in order else len(order), default="")


def _phrases(words: Phrase, *tables: Container[Phrase]) -> Iterator[Phrase]:
    """The words from left to right, joined into the longest phrases that the tables hold."""
    while words:
        sizes = range(min(LONGEST_PHRASE, len(words)), 1, -1) if words[:2] in known().openings else ()
        size = next((size for size in sizes if any(words[:size] in table for table in tables)), 1)
        yield words[:size]
        words = words[size:]


def _interpret(words: Phrase, scraps: Container[Phrase] = ()) -> tuple[Phrase, list[Phrase], list[str]]:
    """The words that name the test, their translations, and the specimens that the other words name."""
    table = known()
    phrases = list(_phrases(words, table.senses, table.specimens))
    places = [phrase for phrase in phrases if phrase in table.specimens and phrase not in table.senses]
    specimens = [table.specimens[phrase] for phrase in phrases if phrase in places or _says_both(phrase)]
    named = [phrase for phrase in phrases if phrase not in places]
    if not named and "blood" in specimens:  # Blood is then what is looked for, as on a urine strip.
        named = [(stem("hemoglobin"),)]
    telling = [phrase for phrase in named if len(phrase) > 1 or phrase[0] not in table.fillers] or named or phrases
    options = [[phrase] if phrase in scraps else table.senses.get(phrase, [phrase]) for phrase in telling]
    core = [senses for phrase, senses in zip(telling, options, strict=True) if phrase not in table.asides]
    translations = [
        [senses[min(turn, len(senses) - 1)] for senses in chosen]
        for chosen in (options, core or options)
        for turn in range(MOST_SENSES)
    ]
    # After the first word, one or two letters are seldom a test of their own: the K of vitamin K.
    cautious = [
        phrase if n and len("".join(phrase)) < 3 else senses[0]
        for n, (phrase, senses) in enumerate(zip(telling, options, strict=True))
    ]
    return _joined(telling), [_joined(translation) for translation in (*translations, cautious)], specimens


def _says_both(phrase: Phrase) -> bool:
    """Protéinurie and PaO2 name a test and its specimen."""
    return phrase in known().specimens and len(phrase) == 1 and (len(phrase[0]) > 6 or phrase[0].endswith("2"))


def _joined(phrases: list[Phrase]) -> Phrase:
    words = tuple(dict.fromkeys(word for phrase in phrases for word in phrase))
    return tuple(word for word in words if word not in known().fillers) or words
