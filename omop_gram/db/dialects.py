"""Translates rendered templates, which are PostgreSQL's SQL, for the engines that speak another."""

from itertools import batched

import sqlglot
from sqlglot import exp

from omop_gram.db.templates import TEMPORARY_PREFIX

# SQLAlchemy's name for each engine, and sqlglot's.
DIALECTS = {
    "postgresql": "postgres",
    "spark": "spark",
    "databricks": "databricks",
    "snowflake": "snowflake",
    "mssql": "tsql",
}

# Where sqlglot's own choice would cut a text short, lose letters, or shift a time by the session's zone.
_TYPES = {
    **{engine: {"TIMESTAMP": "TIMESTAMP_NTZ"} for engine in ("spark", "databricks", "snowflake")},
    "mssql": {"VARCHAR": "NVARCHAR(MAX)", "VARBINARY": "VARBINARY(MAX)"},
}
LONGEST_LIST = 10_000  # Snowflake takes 16,384 values in one list.


def parsed(sql: str) -> exp.Expr:
    return sqlglot.parse_one(sql, read="postgres")


def written(statement: exp.Expr, engine: str) -> str:
    """Changes `statement` on the way."""
    for declared in list(statement.find_all(exp.DataType)):
        # Spark has arrays. The other engines share one adapter, which stores them as JSON text.
        name = "VARCHAR" if declared.is_type("array") and engine != "spark" else declared.this.name
        if name != declared.this.name or name in _TYPES.get(engine, {}):
            declared.replace(exp.DataType.build(_TYPES.get(engine, {}).get(name, name), DIALECTS[engine]))
    if engine in ("mssql", "snowflake", "databricks"):
        statement = _without_target_alias(statement)
        _split_long_lists(statement)
    if engine == "snowflake":
        _fold_to_upper_case(statement)
    if engine == "mssql":
        _for_sql_server(statement)
    database = _leave_database(statement) if engine == "mssql" else None
    sql = statement.sql(
        DIALECTS[engine], identify=engine != "postgresql", comments=False, unsupported_level=sqlglot.ErrorLevel.RAISE
    )
    if engine == "databricks":
        sql = sql.replace("${", "$\\{")  # In a text, it would be taken for a variable.
    if database:
        return f"EXEC {database.sql('tsql', identify=True)}.sys.sp_executesql {exp.National(this=sql).sql('tsql')}"
    return sql + ";" if isinstance(statement, exp.Merge) else sql


def translated(sql: str, engine: str) -> str:
    return written(parsed(sql), engine)


def _without_target_alias(statement: exp.Expr) -> exp.Expr:
    """These engines differ on aliases in DELETE and on UPDATE ... FROM, but agree on MERGE."""
    if isinstance(statement, exp.Delete) and (alias := statement.this.alias):
        statement.this.set("alias", None)
        for column in statement.find_all(exp.Column):
            if column.table == alias:
                column.set("table", statement.this.this.copy())
    if isinstance(statement, exp.Update) and (source := statement.args.get("from_")):
        change = exp.When(matched=True, then=exp.Update(expressions=statement.expressions))
        on = statement.args["where"].this
        return exp.Merge(this=statement.this, using=source.this, on=on, whens=exp.Whens(expressions=[change]))
    return statement


def _split_long_lists(statement: exp.Expr) -> None:
    for test in list(statement.find_all(exp.In)):
        if len(test.expressions) > LONGEST_LIST:
            parts = batched(test.expressions, LONGEST_LIST, strict=False)
            tests = (exp.In(this=test.this.copy(), expressions=list(part)) for part in parts)
            test.replace(exp.paren(exp.or_(*tests, copy=False), copy=False))


def _leave_database(statement: exp.Expr) -> exp.Expr | None:
    """SQL Server makes a schema or a view only in the current database. Returns the one to run the statement in."""
    if not (isinstance(statement, exp.Create) and statement.kind in ("SCHEMA", "VIEW")):
        return None
    statement.set("exists", False)  # The adapter has looked.
    return statement.this.args["catalog"].pop() if statement.this.catalog else None


def _fold_to_upper_case(statement: exp.Expr) -> None:
    """As in SQLAlchemy, a lower-case name stands for the upper-case one that Snowflake stores."""
    for name in statement.find_all(exp.Identifier):
        if name.this.islower():
            name.set("this", name.this.upper())


def _for_sql_server(statement: exp.Expr) -> None:
    if temporary := statement.find(exp.TemporaryProperty):
        temporary.pop()
        for column in statement.find_all(exp.ColumnDef):
            if column.kind and column.kind.is_type("nvarchar"):  # Or it has the server's collation, and joins fail.
                collation = exp.CollateColumnConstraint(this=exp.var("DATABASE_DEFAULT"))
                column.append("constraints", exp.ColumnConstraint(kind=collation))
    for table in statement.find_all(exp.Table):
        if table.db == "information_schema":  # A case-sensitive database knows it only in capitals.
            for name in [table.this, table.args["db"], *(column.this for column in statement.find_all(exp.Column))]:
                name.set("this", name.this.upper())
        if not table.db and table.name.startswith(TEMPORARY_PREFIX):
            table.this.set("this", f"#{table.name}")
    for key in statement.find_all(exp.Ordered):
        if key.find_ancestor(exp.Window):  # It has no NULLS LAST, and no window of ours sorts nulls.
            key.set("nulls_first", not key.args.get("desc"))
    for text in list(statement.find_all(exp.Literal)):
        if text.is_string and not text.this.isascii():
            text.replace(exp.National(this=text.this))
