"""Every template gives the worked answers on every engine, and an engine's own SQL stays in its folder."""

import re
from pathlib import Path

import jinja2
import pytest

from omop_gram.db import dialects, templates
from tests.engines import specs

SHARED_FOLDERS = {"common", "omop", "i2b2"}
ENGINES = {"duckdb", *dialects.DIALECTS}
FOLDER_OF = {"postgres": "postgresql", "generic": "postgresql", "connect": "spark"}
# Templates that only some adapters use. Scripts have their own tests, with those of the write-back.
ONLY_ON = {
    "common/catalog": {"duckdb", "postgres", "generic"},
    "common/schema_count": {"duckdb", "postgres", "generic"},
    "common/insert_rows": {"generic"},
    "common/labs/distinct_count": {"generic"},  # and on PostgreSQL for the largest tests
    "common/labs/distinct_bits": {"duckdb", "spark"},
}
FOR_SCRIPTS = "script create_absent_table stop_if_longer stop_if_taken"


def name_of(path):
    return Path(path).relative_to(templates.FOLDER).with_suffix("").as_posix()


def templates_in(*folders):
    return {name_of(path) for folder in folders for path in (templates.FOLDER / folder).rglob("*.sql")}


@pytest.mark.parametrize(
    ("engine", "layout"),
    [
        *((engine, layout) for engine in ("duckdb", "postgres", "generic") for layout in ("omop", "i2b2")),
        ("spark", "omop"),
        ("connect", "i2b2"),
    ],
)
def test_every_template_gives_its_worked_answer(dsn, engine, layout, monkeypatch):
    used, get_source = set(), jinja2.FileSystemLoader.get_source

    def watched(*arguments):
        _, path, _ = source = get_source(*arguments)
        used.add(name_of(path))
        return source

    monkeypatch.setattr(jinja2.FileSystemLoader, "get_source", watched)
    templates.environment.cache_clear()  # Or templates that other tests have loaded would not be seen.
    getattr(specs, layout)(dsn)

    wanted = templates_in(layout)
    if layout == "omop":
        own = templates_in(folder := FOLDER_OF.get(engine, engine))
        wanted |= templates_in("common") - {name.replace(folder, "common", 1) for name in own}
        wanted |= set() if engine == "generic" else own
    wanted = {name for name in wanted if engine in ONLY_ON.get(name, {engine})}
    untested = wanted - used - {f"common/writeback/{name}" for name in FOR_SCRIPTS.split()}
    assert not untested, f"Give these templates a worked answer in tests/engines/specs.py: {sorted(untested)}"


def test_each_folder_is_shared_or_named_after_an_engine():
    assert {path.name for path in templates.FOLDER.iterdir() if path.is_dir()} <= SHARED_FOLDERS | ENGINES


def test_shared_templates_hold_no_engines_own_sql():
    own = re.compile(rf"\b(engine|{'|'.join(ENGINES)}|pg_\w+|COLLATE|COPY)\b")
    for name in templates_in(*SHARED_FOLDERS):
        source = (templates.FOLDER / f"{name}.sql").read_text("utf-8")
        assert not own.findall(re.sub(r"--[^\n]*|\{#.*?#\}", "", source, flags=re.DOTALL)), name


@pytest.mark.parametrize("engine", sorted(ENGINES))
def test_an_engines_hash_stands_in_for_the_common_one(engine):
    functions = {"duckdb": ">> 1", "postgresql": "hash_record_extended", "mssql": "HASHBYTES", "snowflake": "(HASH("}
    checksum = templates.environment(engine).get_template("common/summed_hash.sql").module.checksum(["a"])
    assert functions.get(engine, "XXHASH64") in checksum
