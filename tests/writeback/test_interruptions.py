import multiprocessing
import os
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from itertools import count

import pytest

import omop_gram
from omop_gram import UnreachableError
from omop_gram.db import Database
from omop_gram.db.duckdb import DuckDB
from tests.writeback.site import (
    FIRST,
    POTASSIUM,
    SODIUM,
    Site,
    review,
    row,
)

CHANGES = row("K", POTASSIUM, sourceName="Renamed"), row("NA", SODIUM)
LEDGER = ["omop_gram.lab_mapping", "omop_gram.mapping_local_concept", "omop_gram.mapping_backfilled_row"]


class CutShortError(Exception):
    pass


def before_write(patch, number, act):
    """Acts just before that many statements have written to a lasting table, the record of runs aside."""
    writes = count(1)

    def guarded(real):
        def call(db, *arguments, **parameters):
            table = parameters.get("table") if real.__name__ == "execute" else arguments[0]
            is_copy = getattr(parameters.get("rows"), "name", "") == "arriving"  # DuckDB's half of an insert.
            if table and table.schema and table.name != "run" and not is_copy and next(writes) == number:
                act()
            return real(db, *arguments, **parameters)

        return call

    for name in ("execute", "insert"):
        patch.setattr(Database, name, guarded(getattr(Database, name)))


def apply_until_killed(dsn, file, number):
    before_write(pytest.MonkeyPatch(), number, lambda: os.kill(os.getpid(), signal.SIGKILL))
    Site(dsn).call("apply", file, backfill=True)


@pytest.mark.slow
def test_a_kill_before_any_write_leaves_everything_as_it_was(dsn):
    site = Site(dsn).create()
    site.apply(row("K", SODIUM), backfill=True)
    before, file = site.snapshot(*LEDGER), review(*CHANGES)
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload([__name__, "omop_gram.stages.labs.apply_mappings", "omop_gram.db.postgresql"])
    for number in count(1):
        process = processes.Process(target=apply_until_killed, args=(site.dsn, file.resolve(), number))
        process.start()
        process.join()
        if process.exitcode != -signal.SIGKILL:
            break
        assert site.snapshot(*LEDGER) == before
    assert (process.exitcode, number > 10) == (0, True)
    assert site.maps() == {"K": POTASSIUM, "NA": SODIUM}


@pytest.mark.parametrize("stage", ["apply", "undo"])
@pytest.mark.slow
def test_without_transactions_the_same_command_finishes_what_was_cut_short(duckdb_site, monkeypatch, stage):
    def run():
        duckdb_site.apply(*CHANGES, backfill=True) if stage == "apply" else duckdb_site.call("undo")

    def cut_short():
        raise CutShortError

    monkeypatch.setattr(DuckDB, "transaction", lambda *_, **__: nullcontext())
    duckdb_site.apply(row("K", SODIUM), backfill=True)
    if stage == "undo":
        duckdb_site.apply(*CHANGES, backfill=True)
    shutil.copy("warehouse.duckdb", "start.duckdb")
    run()
    whole = duckdb_site.snapshot(*LEDGER[:2])
    for number in count(1):
        shutil.copy("start.duckdb", "warehouse.duckdb")
        with monkeypatch.context() as patch, suppress(CutShortError):
            before_write(patch, number, cut_short)
            run()
            break
        run()
        assert duckdb_site.snapshot(*LEDGER[:2]) == whole, number
    assert number > 8


def test_a_failure_in_the_warehouse_leaves_a_ledger_elsewhere_as_it_was(postgres_site):
    postgres_site.settings = {"results_dsn": "duckdb:///results.duckdb"}
    postgres_site.sql("ALTER TABLE source_to_concept_map ADD CHECK (source_code <> 'NA')")
    before = postgres_site.snapshot()
    with pytest.raises(omop_gram.OmopGramError, match="check constraint"):
        postgres_site.apply(*CHANGES)
    assert not postgres_site.call("replay").changed
    assert postgres_site.snapshot() == before


@pytest.mark.parametrize("other_schema", ["omop_gram", "second"])
def test_two_applies_at_once_take_turns(postgres_site, other_schema):
    def apply(schema, code, target):
        site = Site(postgres_site.dsn, results_schema=schema)
        file = review(*(row(f"{code}{n}", target) for n in range(200)), name=f"{code}.csv")
        while True:
            with suppress(UnreachableError):
                return site.call("apply", file)

    with ThreadPoolExecutor() as threads:
        list(threads.map(apply, ["omop_gram", other_schema], "AB", [SODIUM, POTASSIUM]))
    assert sorted(postgres_site.ids().values()) == list(range(FIRST, FIRST + 400))
    assert postgres_site.maps() == {f"{c}{n}": it for c, it in [("A", SODIUM), ("B", POTASSIUM)] for n in range(200)}


def hold_open(dsn, is_open, may_close):
    with omop_gram.connect(dsn):
        is_open.set()
        may_close.wait(60)


def test_a_second_writer_of_a_duckdb_file_is_told_to_try_again(duckdb_site, cli, monkeypatch):
    monkeypatch.setattr("omop_gram.db.RETRY_PAUSES", ())
    processes = multiprocessing.get_context("forkserver")
    is_open, may_close = processes.Event(), processes.Event()
    first = processes.Process(target=hold_open, args=(duckdb_site.dsn, is_open, may_close))
    first.start()
    try:
        assert is_open.wait(60)
        assert "locked" in cli("map-labs", "apply", review(*CHANGES), "--dsn", duckdb_site.dsn, status=3).stderr
    finally:
        may_close.set()
        first.join()
    assert duckdb_site.ids() == {}
