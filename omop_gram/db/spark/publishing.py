"""Puts several tables' new rows in place without a transaction.

The rows are first written to tables of their own, beside the old ones. A journal then names them, and each takes its
table's place. A run that dies before the journal has changed nothing, and one that dies after it is finished by the
next.
"""

import json
import uuid
from collections.abc import Sequence
from dataclasses import asdict, dataclass

from pyspark.sql import DataFrame, SparkSession
from sqlglot import exp

from omop_gram.db.templates import TableName

STAGED_PREFIX, JOURNAL = "omop_gram_next_", "omop_gram_journal"


@dataclass(frozen=True)
class Version:
    """All the rows that a table is to have."""

    rows: DataFrame
    is_new: bool = False
    only_grew: bool = True


@dataclass(frozen=True)
class _Step:
    schema: list[str]
    table: str
    staged: str
    action: str
    old_files: str = ""
    new_files: str = ""


def spelled(*parts: str) -> str:
    return ".".join(exp.to_identifier(part, quoted=True).sql("spark") for part in parts)


def names_in(session: SparkSession, schema: Sequence[str], pattern: str = "*") -> list[str]:
    if not session.catalog.databaseExists(spelled(*schema)):
        return []
    rows = session.sql(f"SHOW TABLES IN {spelled(*schema)} LIKE {_text(pattern)}").collect()
    return [row.tableName for row in rows if not row.isTemporary]


def is_leftover(name: str) -> bool:
    return name.startswith((JOURNAL, STAGED_PREFIX))


def publish(session: SparkSession, versions: dict[TableName, Version]) -> None:
    for schema in {table.schema for table in versions}:
        repair(session, schema)
    steps = [_staged(session, table, version) for table, version in versions.items()]
    entry = _text(json.dumps(list(map(asdict, steps))))
    for journal in _journals(steps):
        session.sql(f"CREATE VIEW {journal} AS SELECT {entry} AS steps")
    for step in steps:
        _take(session, step)
    for journal in _journals(steps):
        session.sql(f"DROP VIEW {journal}")


def repair(session: SparkSession, schema: Sequence[str]) -> None:
    """Finishes, or clears away, what a run that died has left in a schema."""
    names = names_in(session, schema, f"{JOURNAL}|{STAGED_PREFIX}*")
    if JOURNAL in names:
        entry = _entry(session, spelled(*schema, JOURNAL))
        steps = [_Step(**step) for step in json.loads(entry or "[]")]
        journals = [journal for journal in _journals(steps) if _entry(session, journal) == entry]
        if journals == _journals(steps):  # With one missing, no step was taken yet, or all were.
            for step in steps:
                if session.catalog.tableExists(spelled(*step.schema, step.staged)):
                    _take(session, step)
        for journal in journals:
            session.sql(f"DROP VIEW {journal}")
    for name in names:
        if name.startswith(STAGED_PREFIX):
            session.sql(f"DROP TABLE IF EXISTS {spelled(*schema, name)}")


def _staged(session: SparkSession, table: TableName, version: Version) -> _Step:
    names = list(table.schema), table.name, f"{STAGED_PREFIX}{table.name[:60]}_{uuid.uuid4().hex[:8]}"
    version.rows.write.saveAsTable(staged := spelled(*table.schema, names[-1]))
    if version.is_new:
        return _Step(*names, "rename")
    old, new = _own_files(session, spelled(*table.schema, table.name)), _own_files(session, staged)
    if old and new:
        return _Step(*names, "swap", old, new)
    return _Step(*names, "append" if version.only_grew else "overwrite")


def _take(session: SparkSession, step: _Step) -> None:
    """Cut short anywhere, a step can be taken again from its start."""
    table, staged = spelled(*step.schema, step.table), spelled(*step.schema, step.staged)
    statements = {
        "rename": [f"ALTER TABLE {staged} RENAME TO {spelled(step.schema[-1], step.table)}"],
        # Dropping a table deletes its files, so the two never point at the same ones.
        "swap": [
            f"ALTER TABLE {staged} SET LOCATION {_text(step.new_files + '_none')}",
            f"ALTER TABLE {table} SET LOCATION {_text(step.new_files)}",
            f"ALTER TABLE {staged} SET LOCATION {_text(step.old_files)}",
        ],
        "append": [f"INSERT INTO {table} SELECT * FROM {staged} EXCEPT ALL SELECT * FROM {table}"],
        "overwrite": [f"INSERT OVERWRITE {table} SELECT * FROM {staged}"],
    }
    for statement in [*statements[step.action], f"DROP TABLE IF EXISTS {staged}"]:
        session.sql(statement)


def _own_files(session: SparkSession, table: str) -> str | None:
    """The folder of a table that is one folder of Parquet files, which only Spark's catalog names."""
    rows = session.sql(f"DESCRIBE TABLE EXTENDED {table}").collect()
    facts = {row.col_name: row.data_type for row in rows}
    is_plain = not facts.keys() & {"# Partition Information", "Num Buckets"}
    is_own = facts.get("Type") == "MANAGED" and facts.get("Provider", "").lower() == "parquet"
    return facts["Location"] if is_plain and is_own else None


def _journals(steps: list[_Step]) -> list[str]:
    return sorted({spelled(*step.schema, JOURNAL) for step in steps})


def _entry(session: SparkSession, journal: str) -> str | None:
    return session.table(journal).collect()[0].steps if session.catalog.tableExists(journal) else None


def _text(text: str) -> str:
    return exp.Literal.string(text).sql("spark")
