"""What release 0.1.0 stored opens whole.

That release wrote the files in release_0_1_0/ for a generated hospital. The larger tables are cut to five rows.
"""

import gc
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

import omop_gram
from omop_gram.files.formats import Format
from omop_gram.labs.reference import read_reference
from omop_gram.warehouse import Migration, ResultTable
from omop_gram.warehouse.results.tables.runs import TABLE_FORMAT
from omop_gram.warehouse.schemas import columns
from omop_gram.warehouse.writeback.ledger import Ledger

STORED = Path(__file__).parent / "release_0_1_0"
OLD_TABLES = {path.stem: parquet.read_table(path) for path in sorted(STORED.glob("results/*.parquet"))}


def plain(rows):
    """With the types that we declare, whatever Parquet calls a list's items."""
    types = [pa.list_(it.type.value_type) if pa.types.is_list(it.type) else it.type for it in rows.schema]
    return rows.cast(pa.schema(zip(rows.column_names, types, strict=True)))


def in_order(rows):
    return sorted(map(repr, rows.to_pylist()))


@pytest.fixture
def upgraded(dsn):
    with omop_gram.connect(dsn, cdm_schema="cdm") as warehouse:
        results = warehouse.results
        with results.db.transaction():
            results.db.create_schema(results.schema)
            for name, rows in OLD_TABLES.items():
                results.db.create(results.name(name), plain(rows).schema)
                results.db.insert(results.name(name), plain(rows))
        yield results


def test_every_results_table_keeps_its_rows_before_and_after_it_is_migrated(upgraded):
    for name in omop_gram.__all__:
        getattr(omop_gram, name)  # Imports every table's declaration.
    declared = {table.name: table for table in gc.get_objects() if type(table) is ResultTable}
    for name, old in OLD_TABLES.items():
        if name != TABLE_FORMAT.name:
            unwritten = upgraded.arrow(declared[name])
            assert in_order(unwritten.select(old.column_names)) == in_order(old), name
            upgraded.create(declared[name])
            assert in_order(upgraded.arrow(declared[name])) == in_order(unwritten), name
            assert upgraded.read(TABLE_FORMAT, table_name=name).format_version.item() == declared[name].format_version


def test_the_ledger_opens_whole_and_only_for_its_own_cdm(upgraded, dsn):
    ledger = Ledger.read(upgraded)
    assert (len(ledger.standing.approved), len(ledger.local_ids)) == (40, 40)
    assert [(step.action, step.backfill) for step in ledger.steps] == [("apply", True)]
    with omop_gram.connect(dsn, cdm_schema="another") as other, pytest.raises(omop_gram.InputError, match="schema cdm"):
        Ledger.read(other.results)


def test_a_saved_model_gives_the_risks_that_it_gave():
    with omop_gram.connect("duckdb:///:memory:") as warehouse:
        omop_gram.load(warehouse, STORED / "patients")
        scored = omop_gram.predict_hf(warehouse, model=STORED / "model", target_cohort=1).predictions
    expected = pd.read_csv(STORED / "risks.csv")
    assert scored.person_id.tolist() == expected.person_id.tolist()
    assert scored.risk.tolist() == pytest.approx(expected.risk.tolist(), rel=1e-4)
    assert set(scored.model_id) == {"1008e110d10b"}


def test_a_reference_file_opens_whole():
    rows = read_reference(STORED / "reference.csv")
    assert len(rows) == 5
    assert rows.iloc[0][["loinc", "ucum", "p50", "range_high"]].tolist() == ["14682-9", "umol/L", 85.1, 106]


@pytest.mark.parametrize("engine", ["duckdb", "postgres", "generic", "spark"])
def test_a_table_is_read_through_its_migrations_and_altered_by_the_first_write(dsn):
    first = ResultTable("pet", columns(text="name"))
    steps = Migration({"legs": 4}), Migration({"owner": None})
    third = replace(first, schema=columns(text="name owner", integer="legs"), migrations=steps)
    with omop_gram.connect(dsn) as warehouse:
        results = warehouse.results
        results.write(first, pa.table({"name": ["cat"]}))
        cat, hen = {"name": "cat", "owner": None, "legs": 4}, {"name": "hen", "owner": "me", "legs": 2}
        assert results.arrow(third, legs=4).to_pylist() == [cat]
        assert results.exists(first)
        results.write(third, pa.Table.from_pylist([hen]))
        assert results.arrow(third).sort_by("name").to_pylist() == [cat, hen]
        with pytest.raises(omop_gram.InputError, match="newer omop-gram"):
            results.exists(first)


def test_a_file_goes_through_the_migrations_since_its_format():
    third = Format((lambda text: text + "2", lambda text: text + "3"))
    assert [third.migrated("", version, "file") for version in (1, 2, 3)] == ["23", "3", ""]
    for version in (0, 1.5, 4, "1", None):
        with pytest.raises(omop_gram.InputError, match="not in format 3"):
            third.migrated("", version, "file")
