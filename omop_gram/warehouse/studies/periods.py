"""Tells from the warehouse's own tables, without writing, whether its observation periods are of enrolment."""

import numpy as np
import pyarrow as pa

from omop_gram.study.data.observation import PeriodKind, kind_of_periods
from omop_gram.study.data.records import NEVER
from omop_gram.warehouse.connection import Warehouse
from omop_gram.warehouse.extract.placeholder_dates import RealDates
from omop_gram.warehouse.schemas import columns


def read_period_kind(warehouse: Warehouse) -> PeriodKind:
    if not warehouse.has("observation_period") or not warehouse.has("condition_occurrence"):
        return "events"
    rows = warehouse.query("omop/period_end", columns(date="end_date last_visit last_condition"), real=RealDates())
    ends, visit, condition = (column.cast(pa.int32()).to_pandas() for column in rows.columns)
    return kind_of_periods(*(days.fillna(NEVER).to_numpy(int) for days in (ends, np.fmax(visit, condition))))
