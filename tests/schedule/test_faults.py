"""Whatever ends a scheduled run, readers see whole tables, and the next run gives what an undisturbed one would.

`make faults` kills it at 50 random moments on each engine.
"""

import multiprocessing
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

import omop_gram.stages.prediction.predict
import omop_gram.stages.run  # noqa: F401  Imported once, by the server that runs are forked from.
from omop_gram.cli import main
from tests.schedule import site
from tests.support import sql

pytestmark = [pytest.mark.xdist_group("schedule"), pytest.mark.slow]

KILLS = int(os.environ.get("KILLS", "2"))
PROCESSES = multiprocessing.get_context("forkserver")


def job(dsn, folder, ready, retries):
    os.chdir(folder)
    sys.stdout = sys.stderr = Path(os.devnull).open("w")  # noqa: SIM115
    ready.set()
    main(["run", "--retrain", "--dsn", dsn, "--retries", str(retries)])


def started(dsn, folder, retries=0):
    PROCESSES.set_forkserver_preload([__name__])
    ready = PROCESSES.Event()
    process = PROCESSES.Process(target=job, args=(dsn, folder, ready, retries))
    process.start()
    ready.wait(120)
    return process


def ended(process):
    process.join(180)
    return process.exitcode


@dataclass
class Scene:
    """A site where every stage has work to do."""

    place: tuple
    before: dict
    after: dict
    seconds: float

    def copy(self, to):
        dsn, folder, server = self.place
        return site.copy(dsn, folder, to, server)

    def assert_whole_and_repaired(self, dsn, folder):
        now = site.contents(dsn)
        assert [name for name in now if now[name] not in (self.before.get(name, []), self.after[name])] == []
        assert ended(started(dsn, folder, retries=2)) == 0
        now = site.contents(dsn)
        assert [name for name in self.after if now[name] != self.after[name]] == []
        assert sql(dsn, "SELECT * FROM omop_gram.run WHERE status = 'running'") == []
        unfinished = "SELECT run_id FROM omop_gram.run WHERE status <> 'done'"
        assert sql(dsn, f"SELECT * FROM omop_gram.hf_prediction WHERE run_id IN ({unfinished})") == []


@pytest.fixture(scope="module", params=["duckdb", "postgres"])
def scene(request, original, tmp_path_factory):
    dsn, folder, server = original(request.param)
    changed, undisturbed = tmp_path_factory.mktemp("changed"), tmp_path_factory.mktemp("undisturbed")
    dsn = site.copy(dsn, folder, changed, server)
    site.add_results(dsn, "MG", code="MG2")
    site.reload_vocabulary(dsn)
    sql(dsn, "DELETE FROM condition_occurrence WHERE condition_occurrence_id % 50 = 0")
    scene = Scene((dsn, changed, server), site.contents(dsn), {}, 0)
    dsn = scene.copy(undisturbed)
    process, start = started(dsn, undisturbed), time.perf_counter()
    assert ended(process) == 0
    scene.seconds, scene.after = time.perf_counter() - start, site.contents(dsn)
    differing = {name for name in scene.after if scene.after[name] != scene.before.get(name)}
    assert differing >= {"concept", "lab_aggregate", "lab_candidate", "visit_code", "hf_prediction", "drift"}
    return scene


@pytest.mark.parametrize("number", range(KILLS))
def test_a_kill_at_a_random_moment(scene, tmp_path, number):
    dsn = scene.copy(tmp_path)
    process = started(dsn, tmp_path)
    time.sleep((number + random.Random(number).random()) / KILLS * scene.seconds)
    process.kill()
    ended(process)
    scene.assert_whole_and_repaired(dsn, tmp_path)


def test_sigterm_ends_the_run_cleanly(scene, tmp_path):
    dsn = scene.copy(tmp_path)
    review = tmp_path / "review.csv"
    review.unlink()
    process = started(dsn, tmp_path)
    while process.is_alive() and not review.exists():
        time.sleep(0.01)
    os.kill(process.pid, signal.SIGTERM)
    assert ended(process) == 1
    last = "SELECT status FROM omop_gram.run WHERE command = 'run' ORDER BY run_id DESC LIMIT 1"
    assert sql(dsn, last) == [("failed",)]
    scene.assert_whole_and_repaired(dsn, tmp_path)


def test_two_runs_at_once(scene, tmp_path):
    dsn = scene.copy(tmp_path)
    assert sorted(map(ended, [started(dsn, tmp_path), started(dsn, tmp_path)])) in ([0, 0], [0, 3])
    scene.assert_whole_and_repaired(dsn, tmp_path)


@pytest.mark.parametrize("scene", ["postgres"], indirect=True)
def test_a_restart_of_the_server_is_survived_by_a_retry(scene, tmp_path, postgres_server):
    dsn = scene.copy(tmp_path)
    process = started(dsn, tmp_path, retries=2)
    while not sql(dsn, "SELECT * FROM omop_gram.run WHERE command = 'map-labs' AND status = 'running'"):
        assert process.is_alive()
    postgres_server.control("restart")
    assert ended(process) == 0
    assert ("run", "failed") in sql(dsn, "SELECT command, status FROM omop_gram.run")
    scene.assert_whole_and_repaired(dsn, tmp_path)


@contextmanager
def small_disk(folder):
    folder.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=200m", "tmpfs", folder], capture_output=True).returncode:
        pytest.skip("Filling a disk needs the right to mount a small one")
    try:
        yield folder
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


def test_a_full_disk(scene, tmp_path):
    server = scene.place[2]
    with small_disk(server.folder / "disk" if server else tmp_path / "disk") as disk:
        folder = tmp_path if server else disk
        dsn = scene.copy(folder)
        if server:
            shutil.chown(disk, server.owner)
            sql(server.dsn(), f"CREATE TABLESPACE small LOCATION '{disk}'")
            sql(server.dsn(), f"ALTER DATABASE {dsn.rpartition('/')[2]} SET TABLESPACE small")
        (disk / "ballast").write_bytes(bytes(shutil.disk_usage(disk).free - 300_000))
        assert ended(started(dsn, folder)) in (1, 2)
        (disk / "ballast").unlink()
        scene.assert_whole_and_repaired(dsn, folder)
        if server:
            sql(server.dsn(), f"DROP DATABASE {dsn.rpartition('/')[2]}")
            sql(server.dsn(), "DROP TABLESPACE small")
