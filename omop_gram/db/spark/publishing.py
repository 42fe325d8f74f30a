"""Puts several tables' new rows in place without a transaction.

The rows are first written to tables of their own, beside the old ones. A journal then names them, and each takes its
table's place. A run that dies before the journal has changed nothing, and one that dies after it is finished by the
next.
"""

import hashlib
import json
import logging
import re
import uuid
from collections.abc import Sequence
from dataclasses import asdict, dataclass

from pyspark.sql import DataFrame, SparkSession
from sqlglot import exp

from omop_gram.db.templates import TableName
from omop_gram.errors import InputError

log = logging.getLogger(__name__)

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
    listing: str = ""  # A hash of the names of the table's files, as they were.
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
                if session.catalog.tableExists(staged := spelled(*step.schema, step.staged)):
                    if _is_overtaken(session, step):
                        log.warning("A run died, and others have since changed %s. Repeat that run.", step.table)
                        session.sql(f"DROP TABLE {staged}")
                    else:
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
    target = spelled(*table.schema, table.name)
    facts, listing = _described(session, target), _listing(session, target)
    _refuse_misfits(session, table, facts, staged)
    if (old := _own_files(facts)) and (new := _own_files(_described(session, staged))):
        return _Step(*names, "swap", listing, old, new)
    return _Step(*names, "append" if version.only_grew else "overwrite", listing)


def _refuse_misfits(session: SparkSession, table: TableName, facts: dict[str, str], staged: str) -> None:
    """A step must not fail for its rows: Spark empties a table before it finds that a text is too long."""
    if facts.get("Type") == "VIEW":
        raise InputError(f"{table} is a view, and cannot be written to. Nothing was changed.")
    for column, kind in facts.items():
        limit = re.fullmatch(r"(?:var)?char\((\d+)\)", kind or "")
        if limit and not session.table(staged).where(f"LENGTH({spelled(column)}) > {limit[1]}").isEmpty():
            raise InputError(f"A value is too long for {column} of {table}, a {kind}. Nothing was changed.")


def _is_overtaken(session: SparkSession, step: _Step) -> bool:
    """Whether others have written to the table since, so that the step would lose their work."""
    table, staged = spelled(*step.schema, step.table), spelled(*step.schema, step.staged)
    if step.action == "rename":
        return session.catalog.tableExists(table)
    if _listing(session, table) == step.listing:
        return False
    if step.action == "swap":
        return _own_files(_described(session, table)) == step.old_files
    rows = session.table(table)
    return not rows.exceptAll(session.table(staged).select(*map(spelled, rows.columns))).isEmpty()


def _take(session: SparkSession, step: _Step) -> None:
    """Cut short anywhere, a step can be taken again from its start."""
    table, staged = spelled(*step.schema, step.table), spelled(*step.schema, step.staged)
    # INSERT goes by position, and Spark keeps a partition's columns last.
    columns = ", ".join(map(spelled, session.table(table).columns)) if step.action in ("append", "overwrite") else ""
    statements = {
        "rename": [f"ALTER TABLE {staged} RENAME TO {spelled(step.schema[-1], step.table)}"],
        # Dropping a table deletes its files, so the two never point at the same ones.
        "swap": [
            f"ALTER TABLE {staged} SET LOCATION {_text(step.new_files + '_none')}",
            f"ALTER TABLE {table} SET LOCATION {_text(step.new_files)}",
            f"ALTER TABLE {staged} SET LOCATION {_text(step.old_files)}",
        ],
        "append": [f"INSERT INTO {table} SELECT {columns} FROM {staged} EXCEPT ALL SELECT * FROM {table}"],
        "overwrite": [f"INSERT OVERWRITE {table} SELECT {columns} FROM {staged}"],
    }
    for statement in [*statements[step.action], f"DROP TABLE IF EXISTS {staged}"]:
        session.sql(statement)


def _described(session: SparkSession, table: str) -> dict[str, str]:
    return {row.col_name: row.data_type for row in session.sql(f"DESCRIBE TABLE EXTENDED {table}").collect()}


def _listing(session: SparkSession, table: str) -> str:
    session.catalog.refreshTable(table)
    return hashlib.sha256(repr(sorted(session.table(table).inputFiles())).encode()).hexdigest()


def _own_files(facts: dict[str, str]) -> str | None:
    """The folder of a table that is one folder of Parquet files, which only Spark's catalog names."""
    is_plain = not facts.keys() & {"# Partition Information", "Num Buckets"}
    is_own = facts.get("Type") == "MANAGED" and facts.get("Provider", "").lower() == "parquet"
    return facts["Location"] if is_plain and is_own else None


def _journals(steps: list[_Step]) -> list[str]:
    return sorted({spelled(*step.schema, JOURNAL) for step in steps})


def _entry(session: SparkSession, journal: str) -> str | None:
    return session.table(journal).collect()[0].steps if session.catalog.tableExists(journal) else None


def _text(text: str) -> str:
    return exp.Literal.string(text).sql("spark")
