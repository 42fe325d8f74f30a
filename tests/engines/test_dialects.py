"""SQL Server, Snowflake and Databricks are not at hand, so what they would be sent is read instead of run."""

import re

import pytest
import sqlglot
from sqlglot import exp

from omop_gram.db import Sql, TableName, dialects, templates
from omop_gram.db.generic import Generic
from tests.engines import specs

# Every word that a statement may hold, apart from names and texts. Add one only if the engine's manual has it.
EVERYWHERE = """
    ABS ADD ALL ALTER AND AS AVG BETWEEN BIGINT BY CASE CAST COALESCE CREATE CROSS CURRENT DATE DAY DELETE DESC
    DISTINCT DROP ELSE END EXISTS FLOOR FROM GROUP HAVING HOUR IF IN INSERT INT INTEGER INTO IS JOIN LEFT LIKE LOWER
    LTRIM MATCHED MAX MERGE MIN MINUTE MONTH NOT NTILE NULL NULLIF ON OR ORDER OVER PARTITION PRECEDING RANK REPLACE
    RIGHT ROW ROWS SCHEMA SECOND SELECT SET SQRT SUBSTRING SUM TABLE THEN TRANSLATE TRIM UNBOUNDED UNION UPDATE UPPER
    USING VALUES VIEW WHEN WHERE WITH YEAR
"""
WORDS = {
    "mssql": """
        BINARY BIT CEILING CHARINDEX COUNT_BIG DATEPART DATETIME2 FLOAT GREATEST HASHBYTES
        COLLATE DATABASE_DEFAULT LEAST NVARCHAR STRING_AGG TOP VARBINARY
    """,
    "snowflake": """
        BOOLEAN CEIL CHARINDEX COUNT DATE_PART DOUBLE FALSE GREATEST_IGNORE_NULLS HASH LEAST_IGNORE_NULLS LIMIT
        LISTAGG REPLACE TEMPORARY TIMESTAMPNTZ TRUE VARCHAR ||
    """,
    "databricks": """
        BOOLEAN CEIL COLUMN COUNT DOUBLE EXTRACT FALSE FIRST GREATEST LAST LEAST LIMIT LISTAGG LOCATE NULLS REPLACE
        STRING TIMESTAMP_NTZ TRUE XXHASH64 ||
    """,
}
QUOTED = {
    "mssql": r"N?'(?:[^']|'')*'|\[[^]]*\]",
    "snowflake": r"""'(?:[^'\\]|\\.)*'|"[^"]*\"""",
    "databricks": r"'(?:[^'\\]|\\.)*'|`[^`]*`",
}


def faults(sql, engine):
    bare = re.sub(QUOTED[engine], " ", sql)
    allowed = {*EVERYWHERE.split(), *WORDS[engine].split()}
    found = set(re.findall(r"\b[A-Za-z_]\w*|\|\||::|!=|[{}$#]", bare)) - allowed
    tree = sqlglot.parse_one(sql, read=dialects.DIALECTS[engine])
    if isinstance(tree, exp.Update) and tree.args.get("from_"):
        found.add("UPDATE ... FROM")
    if isinstance(tree, exp.Delete) and tree.this.alias:
        found.add("an alias in DELETE")
    for group in tree.find_all(exp.Group):
        found |= {"GROUP BY a position" for key in group.expressions if isinstance(key, exp.Literal)}
    if engine == "mssql":
        found |= set(re.findall(r"\bN?VAR(?:CHAR|BINARY)\b(?!\(MAX)", bare))  # Without a length, it is cut to 30.
        for select in tree.find_all(exp.Select):
            if any(isinstance(column.unalias(), exp.Predicate | exp.Connector) for column in select.expressions):
                found.add("a condition as a value")
            if select.find_ancestor(exp.Select) and (select.args.get("with_") or select.args.get("order")):
                found.add("WITH or ORDER BY in a subquery")
        for aggregate in tree.find_all(exp.AggFunc):
            found |= {"a subquery in an aggregate" for _ in aggregate.find_all(exp.Select)}
    return found


@pytest.mark.parametrize("layout", ["omop", "i2b2"])
def test_every_statement_keeps_to_each_dialect(generic_dsn, layout, monkeypatch):
    """The specs use every template: test_templates.py holds them to that."""
    sent, render = {}, Generic.render

    def watched(db, statement, /, **parameters):
        if not isinstance(statement, Sql) and statement not in ("common/analyze", "common/declared_table"):
            short = parameters | ({"rows": parameters["rows"][:2]} if statement == "common/insert_rows" else {})
            sent[render(db, statement, **short)] = statement, short
        return render(db, statement, **parameters)

    def rendered_for(engine, statement, parameters):
        """With the statements inside it."""
        inner = {name: sent[part] for name, part in parameters.items() if isinstance(part, Sql) and part in sent}
        again = {name: rendered_for(engine, *part) for name, part in inner.items()}
        if engine == "databricks" and statement.startswith("common/create_table"):  # It stages in ordinary tables.
            again["table"] = TableName(("ours",), parameters["table"].name)
        return templates.render(statement, engine, **parameters | again)

    monkeypatch.setattr(Generic, "render", watched)
    getattr(specs, layout)(generic_dsn)
    assert len({statement for statement, _ in sent.values()}) > 25
    found = set()
    for engine in WORDS:
        for statement, parameters in sent.values():
            sql = dialects.translated(str(rendered_for(engine, statement, parameters)), engine)
            if engine == "mssql" and sql.startswith("EXEC"):
                sql = sql.partition(" N'")[2][:-1].replace("''", "'")
            found |= {(engine, statement, fault) for fault in faults(sql, engine)}
    assert not found, str(sorted(found))


def test_sql_server_counts_by_the_key_that_tells_letter_cases_apart():
    kinds = ["n_results", "n_censored", "n_sentinels", "n_text", "n_empty"]
    given = {"layout": "omop", "lookup": Sql("concept"), "lab_result": Sql("SELECT 1"), "kinds": kinds}
    group = dialects.parsed(str(templates.render("common/labs/result_count", "mssql", **given))).find(exp.Group)
    assert re.search("HASHBYTES.*measurement_source_value.*unit_source_value", group.sql())


@pytest.mark.parametrize(
    ("sql", "fault"),
    [
        ("SELECT ARRAY_AGG([a]) FROM [t]", "ARRAY_AGG"),
        ("SELECT CAST([a] AS VARCHAR) FROM [t]", "VARCHAR"),
        ("SELECT [a] > 1 AS [b] FROM [t]", "a condition as a value"),
        ("SELECT [a] FROM [t] GROUP BY 1", "GROUP BY a position"),
    ],
)
def test_the_reading_finds_what_sql_server_would_refuse(sql, fault):
    assert fault in faults(sql, "mssql")


@pytest.mark.parametrize(
    ("engine", "template", "expected"),
    [
        ("mssql", "SELECT 'µ' FROM omop_gram_1", "SELECT N'µ' FROM [#omop_gram_1]"),
        (
            "mssql",
            "CREATE TEMPORARY TABLE omop_gram_1 (a BIGINT[])",
            "CREATE TABLE [#omop_gram_1] ([a] NVARCHAR(MAX) COLLATE DATABASE_DEFAULT)",
        ),
        ("snowflake", 'SELECT a, "b", "Cd", \'x\\\' FROM s.t', """SELECT "A", "B", "Cd", 'x\\\\' FROM "S"."T\""""),
        ("databricks", "CREATE TABLE s.t (a TIMESTAMP)", "CREATE TABLE `s`.`t` (`a` TIMESTAMP_NTZ)"),
        ("mssql", "CREATE SCHEMA IF NOT EXISTS d.s", "EXEC [d].sys.sp_executesql N'CREATE SCHEMA [s]'"),
        (
            "mssql",
            "CREATE OR REPLACE VIEW d.s.v AS SELECT 'x' AS a FROM e.s.t",
            "EXEC [d].sys.sp_executesql N'CREATE OR ALTER VIEW [s].[v] AS SELECT ''x'' AS [a] FROM [e].[s].[t]'",
        ),
        ("databricks", "SELECT '${x}'", "SELECT '$\\{x}'"),
        ("mssql", "DELETE FROM t AS s WHERE s.a = 1", "DELETE FROM [t] WHERE [t].[a] = 1"),
        (
            "mssql",
            "UPDATE t AS s SET b = a.b FROM u AS a WHERE s.k = a.k",
            "MERGE INTO [t] AS [s] USING [u] AS [a] ON [s].[k] = [a].[k] WHEN MATCHED THEN UPDATE SET [b] = [a].[b];",
        ),
    ],
)
def test_worked_translations(engine, template, expected):
    assert dialects.translated(template, engine) == expected
