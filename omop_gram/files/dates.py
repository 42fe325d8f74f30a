"""Days and times in the spellings of databases, SAS and spreadsheets."""

import datetime as dt

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

YEARS_AHEAD = 20  # A two-digit year is read as less than this far ahead, and so at most 80 years back.

_CLOCK = r"(?P<hour>\d\d?)[:.](?P<minute>\d\d)(?:[:.](?P<second>\d\d)(?:[.,:](?P<fraction>\d+))?)?"
_ZONE = r"Z|[A-Z]{3,4}|(?:UTC|GMT)?[-+][\d:]+|[A-Za-z]+/[-+\w/]+"
_DAY_AND_TIME = rf"^(?P<day>.+?)(?:[T :]+{_CLOCK} ?(?P<half>[AaPp][Mm]\b)? ?(?:{_ZONE})?)?$"
_DAY_FORMATS = ("%Y-%m-%d", "%Y%m%d", "%Y/%m/%d", "%d %b %Y", "%d-%b-%Y", "%d %B %Y", "%b %d, %Y", "%b %d %Y", "%d%b%Y")
_INFINITE = {"infinity": "9999-12-31", "-infinity": "0001-01-01"}  # PostgreSQL's.
_NAMED_MONTH = r"\d\d?[- ]?[A-Za-z]{3}[- ]?"
_NUMBERED_MONTH = r"\d\d?[-./]\d\d?[-./]"


def moments(texts: pa.Array, day_first: bool | None, order_is_given: bool) -> pa.Array:
    """Timestamps; null where a text is none. A time zone is dropped: the local clock counts."""
    parts = pc.extract_regex(texts, _DAY_AND_TIME)
    spelled = pc.dictionary_encode(pc.struct_field(parts, "day"))
    days = _days(spelled.dictionary.to_pandas(), day_first, order_is_given).take(spelled.indices)
    hour, minute, second = (_digits(parts.field(name), pc.utf8_lpad, 2) for name in ("hour", "minute", "second"))
    microsecond = _digits(parts.field("fraction"), pc.utf8_rpad, 6)
    half = pc.utf8_lower(parts.field("half"))
    before_noon, after_noon = (pc.equal(half, name).to_numpy(zero_copy_only=False) for name in ("am", "pm"))
    hour = hour + 12 * (after_noon & (hour < 12)) - 12 * (before_noon & (hour == 12))
    impossible = (hour > np.where(before_noon, 11, 23)) | (minute > 59) | (second > 59)
    clock = ((hour * 60 + minute) * 60 + second) * 10**6 + microsecond
    return pc.add(days, pa.array(clock, pa.duration("us"), mask=impossible))


def has_short_year(texts: pa.Array) -> pa.Array:
    return pc.match_substring_regex(texts, rf"^\s*({_NAMED_MONTH}|{_NUMBERED_MONTH})\d\d(\D|$)")


def _days(spelled: pd.Series, day_first: bool | None, order_is_given: bool) -> pa.Array:
    # All in digits, 24-01-31 might also start with its year.
    before_year = f"{_NAMED_MONTH}|{_NUMBERED_MONTH}" if order_is_given else _NAMED_MONTH
    spelled = spelled.astype(object).replace(_INFINITE).str.replace(r"^(\d{8})\.0$", r"\1", regex=True)
    spelled = spelled.str.replace(rf"^({before_year})(\d\d)$", lambda day: f"{day[1]}{_year(int(day[2]))}", regex=True)
    first, second = "md" if day_first is False else "dm"
    order = [f"%{first}{mark}%{second}{mark}%Y" for mark in ("." if day_first is None else "./-")]
    days = pd.Series(pd.NaT, spelled.index, "datetime64[us]")
    for day_format in (*_DAY_FORMATS, *order):
        if len(unread := spelled[days.isna() & (spelled.str.len() >= 8)]):
            days[unread.index] = pd.to_datetime(unread, format=day_format, errors="coerce")
    return pa.array(days)


def _year(short: int) -> int:
    latest = dt.date.today().year + YEARS_AHEAD - 1
    return latest - (latest - short) % 100


def _digits(texts: pa.Array, pad: pc.Function, width: int) -> np.ndarray:
    return pc.utf8_slice_codeunits(pad(texts, width, "0"), 0, width).cast(pa.int64()).to_numpy()
