"""A short way to declare the Arrow schemas of queries and tables."""

import pyarrow as pa

_TYPES = {
    "text": pa.string(),
    "integer": pa.int64(),
    "number": pa.float64(),
    "flag": pa.bool_(),
    "date": pa.date32(),
    "moment": pa.timestamp("us"),
    "integers": pa.list_(pa.int64()),
    "numbers": pa.list_(pa.float64()),
}


def columns(**names_by_type: str) -> pa.Schema:
    """For example `columns(integer="person_id", date="start_date end_date")`."""
    return pa.schema([(name, _TYPES[kind]) for kind, names in names_by_type.items() for name in names.split()])
