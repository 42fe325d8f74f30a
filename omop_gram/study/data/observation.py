"""What a warehouse's observation periods mean, and when its data end."""

from typing import Literal

import numpy as np
import pandas as pd

from omop_gram.study.data.records import NEVER, YEAR

# enrolment: from joining to leaving, so leaving is known. events: from a person's first record to the last.
type PeriodKind = Literal["enrolment", "events"]

PERIODS_DESCRIBED = {
    "enrolment": "Periods of enrolment: people are followed until they leave",
    "events": "Periods derived from events, or none: leaving is unknown, so all are followed to the end of the data",
}
RISK_CONDITIONS: dict[PeriodKind | None, str] = {  # how the sentence ends that says what a risk is the chance of
    "enrolment": ", supposing that the person stays enrolled",
    "events": ", in this warehouse, where someone who has left or died unseen gets no record",
    None: ", among people who are observed for that long",
}
LONGEST_SILENCE = 2 * YEAR  # A date further than this beyond all others is a mistake, or means "still open".
_TELLING_SHARE = 0.1  # of the periods; in enrolment data, about one in a hundred ends with a visit
_LEAST_PADDED = 20  # people
_WEEK, _EVENTS_IN_WINDOW, _LEAST_FLOW = 7, 50, 0.1
_MISSABLE = 10  # records; a silence in which the usual flow would have brought fewer proves nothing


def kind_of_periods(ends: np.ndarray, last_seen: np.ndarray) -> PeriodKind:
    """From the day on which each living person's last period ends, and the day of their last record.

    Derived periods end with the last record, or a fixed number of days after it. Those that end on the
    commonest day tell nothing, since that is when the data end.
    """
    if not len(ends):
        return "events"
    is_early = (ends != pd.Series(ends).mode().max()) & (ends < NEVER) & (last_seen < NEVER)
    counts = pd.Series(ends - last_seen)[is_early].value_counts()
    padded = counts[counts >= _LEAST_PADDED].to_numpy().max(initial=0)
    derived = max(counts[abs(counts.index) <= 1].sum(), padded)
    return "events" if derived >= _TELLING_SHARE * len(ends) else "enrolment"


def last_day(days: np.ndarray) -> int:
    """The day on which a flow of records stops. Stray dates after it, which nearly every warehouse has, are ignored."""
    days = np.sort(days)
    latest = days[-1 - len(days) // 10 :]
    days = days[days <= latest[np.argmax(np.diff(latest, append=2 * NEVER) > LONGEST_SILENCE)]]
    rate = _daily_rate(days)
    window = max(_WEEK, _EVENTS_IN_WINDOW / rate)
    in_window = np.searchsorted(days, days, "right") - np.searchsorted(days, days - window, "right")
    flowing = days[in_window >= _LEAST_FLOW * rate * window]
    return int(flowing[-1] if len(flowing) else days[-1])


def end_of_data(flows: list[np.ndarray], periods_end: int | None) -> int:
    """The last day of the flow of records that runs longest, or of the enrolment periods if it may have run as long."""
    last, flow = max(((last_day(days), days) for days in flows if len(days)), key=lambda found: found[0])
    if periods_end is None or not 0 < periods_end - last <= LONGEST_SILENCE:
        return last
    silence = periods_end - last
    return periods_end if silence <= _WEEK or silence * _daily_rate(flow) < _MISSABLE else last


def enrolment_end(ends: np.ndarray) -> int:
    """The day on which the periods of those who have not left all end. A few that end just after it are ignored."""
    last = last_day(ends)
    counts = pd.Series(ends[(ends <= last) & (ends > last - YEAR // 2)]).value_counts()
    return int(max(counts.index[counts >= max(_TELLING_SHARE * len(ends), _MISSABLE)], default=last))


def runs_beyond(days: np.ndarray, day: int) -> bool:
    """Whether more than a few strays come after the day."""
    return bool((days > day).sum() >= _MISSABLE)


def stop_before(days: np.ndarray, day: int) -> int | None:
    """The last day of a flow that has been silent until `day` for too long to be chance."""
    last = last_day(days)
    return last if day - last > _WEEK and (day - last) * _daily_rate(days) >= 2 * _MISSABLE else None


def _daily_rate(days: np.ndarray) -> float:
    """Lately, but short of the last tenth, where the strays are."""
    middle, late = np.quantile(days, [0.5, 0.9])
    return 0.4 * len(days) / max(late - middle, _WEEK if len(days) >= _EVENTS_IN_WINDOW else YEAR)
