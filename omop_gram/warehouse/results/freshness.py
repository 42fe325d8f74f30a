"""Tells whether a stage's stored output still matches its input, by checksums of the very rows that it reads."""

import hashlib
from collections.abc import Sequence
from importlib.metadata import version

import pandas as pd
import pyarrow as pa

from omop_gram.db import Database, Sql
from omop_gram.warehouse.results.declaration import ResultTable
from omop_gram.warehouse.results.store import Results, Run
from omop_gram.warehouse.results.tables.runs import STAGE_INPUT

_VERSION = version("omop-gram")  # Another release may make other output of the same input.
_CHECKSUM = pa.schema([("n", pa.int64()), ("checksum", pa.int64())])


def checksum(db: Database, query: Sql, columns: Sequence[str]) -> object:
    return db.query("common/checksum", _CHECKSUM, query=query, columns=columns).to_pylist()


def fingerprint(*inputs: object) -> str:
    return hashlib.sha256(repr((_VERSION, inputs)).encode()).hexdigest()


def recorded(results: Results, stage: str) -> str | None:
    return next(iter(results.read(STAGE_INPUT, stage=stage).fingerprint), None)


def is_fresh(results: Results, stage: str, current: str, *outputs: ResultTable) -> bool:
    return recorded(results, stage) == current and all(map(results.exists, outputs))


def record(run: Run, stage: str, current: str) -> None:
    run.replace(STAGE_INPUT, pd.DataFrame({"stage": [stage], "fingerprint": current}), stage=stage)


def frame_checksum(frame: pd.DataFrame) -> int:
    return int(pd.util.hash_pandas_object(frame, index=False).sum())
