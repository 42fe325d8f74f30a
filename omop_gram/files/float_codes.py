"""Gives codes their spelling back after pandas or Parquet held them as floats: 50912.0 is 50912, but 428.0 stays."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from omop_gram.files.escapes import holds

_LAB_CODES = re.compile("code|sourcecode|measurement_source_value")
_OTHER_CODES = re.compile(r"(?!value_|unit_)\w+_source_value|(concept|source)_code|concept_cd|c_basecode|provider_id")


def is_code(heading: str) -> bool:
    return bool(_LAB_CODES.fullmatch(heading) or _OTHER_CODES.fullmatch(heading))


def restored_codes(cells: pa.Array, heading: str) -> pa.Array:
    if not is_code(heading):
        return cells
    if holds(cells, b"e+") or (holds(cells, b".") and holds(cells, b"E")):
        cells = _without_exponents(cells)
    if not holds(cells, b"."):
        return cells
    whole = pc.ends_with(cells, ".0")
    is_lab = bool(_LAB_CODES.fullmatch(heading))
    if not pc.match_substring_regex(cells.filter(whole), r"^\d+\.0$" if is_lab else r"^\d{4,}\.0$").true_count:
        return cells
    distinct = pc.unique(cells).drop_null()

    def count(pattern: str) -> int:
        return pc.match_substring_regex(distinct, f"^({pattern})$").true_count

    # ICD-9 has at most three digits before its dot. A column that also holds 4280.0 had its codes without dots.
    if count(r"((0|[1-9]\d*)\.0)?") == len(distinct) and (is_lab or count(r"\d{4,5}\.0")):
        return pc.if_else(whole, pc.utf8_slice_codeunits(cells, 0, -2), cells)
    is_vocabulary = heading == "concept_code" and count(r".*[^\d.].*")  # With such codes, it never held floats.
    if is_vocabulary or count(r"\d{4,}\.(\d{2,}|[1-9])"):  # Beside 1230.1, the code 1230.0 is meant.
        return cells
    return pc.replace_substring_regex(cells, r"^([1-9]\d{3,})\.0$", r"\1")


def _without_exponents(cells: pa.Array) -> pa.Array:
    """R writes 100000 as 1e+05, and Spark writes 84114007.0 as 8.4114007E7."""
    found = pc.match_substring_regex(cells, r"^[1-9]((\.\d+)?e\+0[5-9]|\.\d+E([7-9]|1[0-4]))$").fill_null(False)
    return pc.replace_with_mask(cells, found, spelled(cells.filter(found).cast(pa.float64())))


def spelled(values: pa.Array) -> pa.Array:
    """Codes of any type as text. Floats and decimals keep one zero after the point, and get no exponent."""
    if pa.types.is_decimal(values.type):
        return pc.replace_substring_regex(values.cast(pa.string()), r"(\.\d+?)0+$", r"\1")
    if not pa.types.is_floating(values.type):
        return values.cast(pa.string())
    encoded = pc.dictionary_encode(values)
    texts = [f"{value:.1f}" if value.is_integer() else None for value in encoded.dictionary.to_pylist()]
    return pc.coalesce(pa.array(texts, pa.string()), encoded.dictionary.cast(pa.string())).take(encoded.indices)
