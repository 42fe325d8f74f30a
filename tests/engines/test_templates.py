"""Every template gives the worked answers on every engine."""

import pytest

from omop_gram.db import templates
from tests.engines import specs

# Templates that only some engines use. Scripts have their own tests, with those of the write-back.
ONLY_ON = {
    "common/catalog": {"duckdb", "postgres", "generic"},
    "common/schema_count": {"duckdb", "postgres", "generic"},
    "common/copy_in": {"postgres"},
    "common/copy_out": {"postgres"},
    "common/permitted_table": {"postgres"},
    "common/reloaded_table": {"postgres"},
    "common/share_snapshot": {"postgres"},
    "common/writeback/view_sources": {"postgres"},
    "common/writeback/replace_bound_view": {"postgres"},
    "common/labs/one_test_at_a_time": {"postgres"},
    "common/labs/distinct_count": {"duckdb", "generic", "spark"},  # and on PostgreSQL for the largest tests
    "common/privilege": {"postgres"},
    "common/insert_rows": {"generic"},
}
FOR_SCRIPTS = "script create_absent_table stop_if_longer stop_if_taken"


def all_templates():
    return {path.relative_to(templates.FOLDER).with_suffix("").as_posix() for path in templates.FOLDER.rglob("*.sql")}


@pytest.mark.parametrize(
    ("engine", "layout"),
    [
        *((engine, layout) for engine in ("duckdb", "postgres", "generic") for layout in ("omop", "i2b2")),
        ("spark", "omop"),
        ("connect", "i2b2"),
    ],
)
def test_every_template_gives_its_worked_answer(dsn, engine, layout, monkeypatch):
    used, get_template = set(), templates._environment.get_template

    def watched(name, *more):
        used.add(name.removesuffix(".sql"))
        return get_template(name, *more)

    monkeypatch.setattr(templates._environment, "get_template", watched)
    templates._environment.cache.clear()  # Or a macro's own imports would not be seen again.
    getattr(specs, layout)(dsn)

    folders = ("omop/", "common/") if layout == "omop" else ("i2b2/",)
    wanted = {name for name in all_templates() if name.startswith(folders) and engine in ONLY_ON.get(name, {engine})}
    untested = wanted - used - {f"common/writeback/{name}" for name in FOR_SCRIPTS.split()}
    assert not untested, f"Give these templates a worked answer in tests/engines/specs.py: {sorted(untested)}"
