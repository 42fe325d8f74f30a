"""Names as words, spelled so that Kreatiniini, créatinine and creatinina meet."""

import re
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from omop_gram.ragged import incidence, spans

_LETTERS = {"ß": "ss", "ø": "o", "æ": "ae", "œ": "oe", "ł": "l", "ı": "i", "đ": "d", "++": "2 "}
_OTHER_ALPHABETS = {
    "абвгдежзиклмнопрстуфхцчшщыэюяієьъ": "a b v g d e zh z i k l m n o p r s t u f h c ch sh sh y e yu ya i e  ",
    "αβγδεζηθικλμνξοπρσςτυφχψω": "a v g d e z i th i k l m n x o p r s s t y f ch ps o",
}
_LATIN = str.maketrans(
    {old: new for olds, news in _OTHER_ALPHABETS.items() for old, new in zip(olds, news.split(" "), strict=True)}
)
_SYMBOLS = {"α": " alpha ", "β": " beta ", "γ": " gamma ", "κ": " kappa ", "λ": " lambda "}
_SOUNDS = {"ph": "f", "th": "t", "ch": "k", "qu": "k", "ae": "e", "oe": "e", "x": "ks", "y": "i", "j": "i", "z": "s"}
_SOUND = re.compile("|".join([*_SOUNDS, "c(?=[eiy])"]))
_DOUBLED = re.compile(r"(.)\1+")
_ENDING = re.compile(r"(?<=....)(?:[aeiou]+|[eiu]*(?<![ao])s)$")
SHORTEST_WORD = 5  # Anything shorter may be an abbreviation, in which every letter counts.
LONGEST_NAME = 300


def split(texts: Sequence[str] | pa.Array) -> tuple[np.ndarray, pa.DictionaryArray]:
    """Every word of every text in lower case without accents, and the number of its text."""
    folded = pc.utf8_slice_codeunits(pa.array(texts, pa.large_string()), 0, LONGEST_NAME)
    pieces = pc.utf8_split_whitespace(folded)
    distinct = pc.dictionary_encode(pieces.flatten())  # The slow steps then see each piece once.
    plain = pc.utf8_lower(pc.utf8_normalize(distinct.dictionary, "NFKD"))
    for letter, spelled in _LETTERS.items():
        plain = pc.replace_substring(plain, letter, spelled)
    plain = pc.replace_substring_regex(pc.replace_substring_regex(plain, r"\pM", ""), r"[^\pL\pN]+", " ")
    foreign = pc.invert(pc.string_is_ascii(plain))
    latin = pa.array([_in_latin(text) for text in plain.filter(foreign).to_pylist()], plain.type)
    parts = pc.utf8_split_whitespace(pc.replace_with_mask(plain, foreign, latin))
    offsets, piece = parts.offsets.to_numpy(), distinct.indices.to_numpy()
    owner, at = spans(offsets[piece], offsets[piece + 1])
    words = pc.dictionary_encode(parts.flatten())
    kept = pc.not_equal(parts.flatten(), "").to_numpy(zero_copy_only=False)[at]
    return pc.list_parent_indices(pieces).to_numpy()[owner[kept]], words.take(at[kept])


def _in_latin(text: str) -> str:
    """Cyrillic and Greek words by their sound; a lone Greek letter by its name; each Chinese character as a word."""
    text = re.sub("(?<![α-ω])[α-ω](?![α-ω])", lambda letter: _SYMBOLS.get(letter[0], letter[0]), text)
    return re.sub("([\u4e00-\u9fff]|[\u3040-\u30ff]+|[\u1100-\u11ff]+)", r" \1 ", text.translate(_LATIN))


def word_lists(texts: Sequence[str]) -> list[list[str]]:
    lists: list[list[str]] = [[] for _ in texts]
    owners, words = split(texts)
    for owner, word in zip(owners.tolist(), words.dictionary_decode().to_pylist(), strict=True):
        lists[owner].append(word)
    return lists


def sound(word: str) -> str:
    spelled = _SOUND.sub(lambda letters: _SOUNDS.get(letters[0], "s"), word).replace("c", "k").replace("w", "v")
    return _DOUBLED.sub(r"\1", spelled)


@lru_cache(maxsize=1 << 18)
def stem(word: str) -> str:
    return _ENDING.sub("", sound(word)) if len(word) >= SHORTEST_WORD and word.isalpha() else word


def letter_grams(texts: Sequence[str], size: int = 3, buckets: int = 1 << 20) -> sparse.csr_array:
    """Which runs of `size` letters each text holds, with a space at either end."""
    lengths = np.array([len(text) + 2 for text in texts], int)
    letters = np.frombuffer("".join(f" {text} " for text in texts).encode("utf-32-le"), np.uint32).astype(np.int64)
    ends = np.cumsum(lengths)
    owner, at = spans(ends - lengths, np.maximum(ends - size + 1, ends - lengths))
    gram = np.sum([letters[at + step] * 101**step for step in range(size)], axis=0) % buckets
    return incidence(owner, gram, (len(texts), buckets))
