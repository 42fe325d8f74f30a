"""Drivers for SQL Server, Snowflake and Databricks that sit under the vendors' own SQLAlchemy dialects.

Each refuses what its server is known to refuse. The rest it translates for DuckDB, which stores the rows.
"""

import re
import sys
from collections import namedtuple
from importlib.util import find_spec
from unittest.mock import MagicMock

import duckdb
import sqlglot
from sqlglot import exp

from omop_gram.db import dialects
from tests.support import missing

DSNS = {
    "mssql": "mssql+pyodbc://user:secret@stand-in.invalid/clinic?driver=ODBC+Driver+18+for+SQL+Server",
    "snowflake": "snowflake://user:secret@stand-in/clinic/cdm",
    "databricks": "databricks://token:secret@stand-in.invalid?http_path=/sql&catalog=clinic&schema=cdm",
}
MODULES = {
    "mssql": ["pyodbc"],
    "snowflake": [
        f"snowflake.connector{part}" for part in ("", ".compat", ".connection", ".connection_config", ".constants")
    ],
    "databricks": ["databricks.sql", "databricks.sql.utils"],
}
GREETINGS = {
    "SERVERPROPERTY": ("16.0.1000.6",),
    r"^SELECT schema_name\(\)": ("cdm",),
    "dm_exec_sessions": ("dm_exec_sessions",),
    "test max support|fn_listextendedproperty": (1,),
    "CURRENT_VERSION": ("9.0.0",),
    r"^SELECT (DB_NAME|CURRENT_CATALOG|CURRENT_DATABASE)\(\)": ("clinic", "cdm"),
}
TYPE_NAMES = {
    "mssql": {"VARCHAR": "nvarchar", "DOUBLE": "float", "TIMESTAMP": "datetime2", "BOOLEAN": "bit"},
    "snowflake": {"VARCHAR": "TEXT", "DOUBLE": "FLOAT", "TIMESTAMP": "TIMESTAMP_NTZ", "BIGINT": "NUMBER"},
    "databricks": {"VARCHAR": "STRING", "TIMESTAMP": "TIMESTAMP_NTZ"},
}
SNOWFLAKES_LONGEST_LIST = 16_384
Listed = namedtuple("Listed", "TABLE_SCHEM TABLE_NAME COLUMN_NAME TYPE_NAME", defaults=[None] * 3)


class Error(Exception):
    errno = 0


class Server:
    """Also its driver's connection. It has the databases `clinic`, with the schema `cdm`, and `research`."""

    def __init__(self, engine, monkeypatch):
        self.engine, self.sent, self.listings = engine, [], 0
        self.store = duckdb.connect()
        spelled = str.upper if engine == "snowflake" else str
        for name in ("clinic", "research"):
            self.store.execute(f"ATTACH ':memory:' AS {spelled(name)}")
        self.store.execute(spelled("create schema clinic.cdm; use clinic.cdm"))
        package = MODULES[engine][0].rpartition(".")[0]
        if package and not (find_spec(package) and find_spec(f"{package}.sqlalchemy")):
            missing(f"{package}-sqlalchemy")
        driver = MagicMock(Error=Error, errors=MagicMock(Error=Error), paramstyle="qmark", version="5.5.0")
        driver.ProgrammingError, driver.UTF8, driver.connect = Error, "utf-8", lambda *_, **__: self
        for name in MODULES[engine]:
            monkeypatch.setitem(sys.modules, name, driver)
        if package:
            monkeypatch.setattr(MODULES[engine][0], driver, raising=False)
        if "databricks.sqlalchemy.base" in sys.modules and engine == "databricks":
            monkeypatch.setattr("databricks.sqlalchemy.base.sql", driver)

    def cursor(self):
        return Cursor(self)

    def _ignored(self, *_):
        """Transactions are tested on PostgreSQL, through the same adapter."""

    autocommit = commit = rollback = close = add_output_converter = _ignored


class Cursor:
    rowcount, description = -1, None

    def __init__(self, server):
        self.server, self.engine, self.store, self.rows = server, server.engine, server.store, []

    def execute(self, sql, *_):
        for pattern, row in GREETINGS.items():
            if re.search(pattern, sql, re.IGNORECASE):
                self.description = [(f"c{n}", *[None] * 6) for n in range(len(row))]
                self.rows = [tuple(map(str.upper, row)) if self.engine == "snowflake" else row]
                return
        self.server.sent.append(sql)
        database, sql = self._unwrapped(sql)
        statement = sqlglot.parse_one(sql, read=dialects.DIALECTS[self.engine])
        self._refuse(statement, sql)
        if database:
            statement.this.set("catalog", exp.to_identifier(database))
        is_listing = "information_schema" in sql.lower()
        self.server.listings += is_listing
        try:
            self.rows = self.store.execute(statement.transform(_for_duckdb).sql("duckdb")).fetchall()
        except duckdb.Error as error:
            raise Error(str(error)) from None
        if isinstance(statement, exp.Query) and not statement.args.get("into"):
            self.description = [(name, *[None] * 6) for name, *_ in self.store.description]
        if is_listing:
            self.rows = [(*row[:-1], self._type_name(row[-1])) for row in self.rows]

    def _unwrapped(self, sql):
        inner = re.fullmatch(r"EXEC \[(\w+)\]\.sys\.sp_executesql N'(.*)'", sql, re.DOTALL)
        return (inner[1], inner[2].replace("''", "'")) if inner else (None, sql)

    def _refuse(self, statement, sql):
        made = statement.kind if isinstance(statement, exp.Create) else None
        longest = max((len(test.expressions) for test in statement.find_all(exp.In)), default=0)
        if self.engine == "snowflake" and longest > SNOWFLAKES_LONGEST_LIST:
            raise Error("maximum number of expressions in a list exceeded")
        if self.engine == "databricks" and sql.startswith("CREATE TEMP"):
            raise Error("This runtime has no temporary tables")
        if self.engine == "mssql" and made in ("SCHEMA", "VIEW") and statement.this.catalog:
            raise Error(f"CREATE {made} does not allow specifying the database name")
        if self.engine == "mssql" and re.match(r"CREATE TABLE \[#.*NVARCHAR\(MAX\)(?! COLLATE DATABASE_DEFAULT)", sql):
            raise Error("Cannot resolve the collation conflict")

    def _type_name(self, stored):
        return TYPE_NAMES[self.engine].get(stored, stored)

    def schemas(self, catalog_name, schema_name):
        query = "SELECT schema_name FROM duckdb_schemas() WHERE database_name = ? AND schema_name LIKE ?"
        self.server.listings += 1
        self.rows = [Listed(*row) for row in self.store.execute(query, [catalog_name, schema_name]).fetchall()]
        return self

    def columns(self, catalog_name, schema_name):
        query = """SELECT schema_name, table_name, column_name, data_type FROM duckdb_columns()
        WHERE database_name = ? AND schema_name LIKE ?"""
        self.server.listings += 1
        found = self.store.execute(query, [catalog_name, schema_name]).fetchall()
        self.rows = [Listed(*row[:-1], self._type_name(row[-1])) for row in found]
        return self

    def fetchmany(self, size=1):
        taken, self.rows = self.rows[:size], self.rows[size:]
        return taken

    def fetchall(self):
        return self.fetchmany(len(self.rows))

    def fetchone(self):
        return next(iter(self.fetchmany()), None)

    def close(self):
        self.rows = []


def _for_duckdb(node):
    """What sqlglot does not translate."""
    is_hashed_bytes = isinstance(node, exp.Cast) and isinstance(node.this, exp.Cast) and node.this.to.is_type("binary")
    if is_hashed_bytes or (isinstance(node, exp.Func) and re.match(r"(XX)?HASH(64)?\(", node.sql())):
        parts = [
            cast.this for cast in node.find_all(exp.Cast) if cast.find(exp.Column) and cast.to.is_type("varbinary")
        ]
        hashed = ", ".join(part.sql("duckdb") for part in (parts if is_hashed_bytes else node.iter_expressions()))
        return sqlglot.parse_one(f"CAST(HASH({hashed}) >> 1 AS BIGINT)", read="duckdb")
    if isinstance(node, exp.Table) and node.db.lower() == "information_schema":
        node.set("catalog", None)
    if isinstance(node, exp.Add) and any(part.is_string or isinstance(part, exp.Substring) for part in node.flatten()):
        return exp.func("CONCAT", *(part.transform(_for_duckdb) for part in node.flatten()))
    if isinstance(node, exp.ColumnDef):
        node.set("constraints", None)
    if isinstance(node, exp.National):
        return exp.Literal.string(node.this)
    if isinstance(node, exp.DataType) and node.is_type("float"):
        return exp.DataType.build("double")
    return node
