"""No output replaces what a user would miss."""

import os
import stat
from pathlib import Path

import pytest

import omop_gram
from omop_gram.files import write_text
from tests.support import sql, write_rows
from tests.writeback.site import POTASSIUM, Site, review, row

OUTPUTS = [
    ["map-labs", "--candidates"],
    ["map-labs", "--review"],
    ["map-labs", "--page"],
    ["map-labs", "audit", "--out"],
    ["map-labs", "group", "--out"],
    ["map-labs", "export-reference"],
    ["map-labs", "apply", "review.csv", "--sql"],
    ["map-labs", "undo", "--sql"],
    ["map-labs", "replay", "--sql"],
    ["map-labs", "replay", "--review"],
    ["map-labs", "backfill", "--sql"],
    ["report", "--out"],
]


@pytest.fixture
def site(duckdb_dsn):
    site = Site(duckdb_dsn).create()
    site.apply(row("K", POTASSIUM))
    return site


@pytest.mark.parametrize("command", OUTPUTS, ids=" ".join)
def test_no_command_writes_over_the_database_or_the_settings_by_any_name(site, cli, command):
    Path("omop-gram.toml").write_text("# Ours\n")
    Path("link.csv").symlink_to("warehouse.duckdb")
    Path("twin.csv").hardlink_to("omop-gram.toml")
    for name in ("warehouse.duckdb", "warehouse.duckdb.wal", "link.csv", "./omop-gram.toml", "twin.csv"):
        assert "would be overwritten" in cli(*command, name, status=2).output
    assert sql(site.dsn, "SELECT count(*) FROM measurement") == [(8,)]
    assert Path("omop-gram.toml").read_text() == "# Ours\n"


def test_an_input_is_known_by_any_name_and_inside_a_folder(site, cli):
    write_rows(Path("codes.csv"), [{"code": "K"}])
    Path("twin.csv").hardlink_to("codes.csv")
    fitted = write_rows(Path("fitted/popularity.csv"), [{"loinc": "2823-3"}])
    assert "given twice" in cli("map-labs", "--codes", "codes.csv", "--candidates", "twin.csv", status=2).output
    assert "given twice" in cli("map-labs", "--fitted", "fitted", "--candidates", fitted, status=2).output
    assert "given twice" in cli("map-labs", "--page", "out", "--candidates", "./out", status=2).output


@pytest.mark.parametrize(
    ("content", "kind"),
    [
        (b"SQLite format 3\0", "not text"),
        (b"\x10\0\0\0\0\0\0\0{}", "not text"),
        (b'{"id": "1", "format": "omop-gram risk model", "format_version": 1}', "a saved model"),
        (b"A title\n\nsourceCode;mappingStatus\nK;APPROVED\n", "a Usagi file"),
        ("MEASUREMENT_ID\tPERSON_ID\n".encode("utf-16"), "an export"),
        (b'"LOINC_NUM","COMPONENT"\n', "LOINC's table"),
        (b"code,name\nK,Potassium\n", "a table of lab codes"),
    ],
)
def test_a_file_of_another_kind_is_kept_even_if_the_command_does_not_read_it(content, kind):
    Path("kept").write_bytes(content)
    with pytest.raises(omop_gram.InputError, match=kind):
        write_text("kept", "code,unit,rank\n")
    assert Path("kept").read_bytes() == content


@pytest.mark.parametrize("command", ["--candidates", "audit --out", "export-reference"])
def test_an_output_replaces_its_own_kind_but_no_dictionary_or_model(site, cli, command):
    kept = {"dictionary.csv": "code,name\nK,Potassium\n", "model.json": '{"format": "x", "format_version": 1}'}
    for name, content in kept.items():
        Path(name).write_text(content)
        assert "would be overwritten" in cli("map-labs", *command.split(), name, status=2).output
        assert Path(name).read_text() == content
    for _ in range(2):
        cli("map-labs", *command.split(), "out.csv")


def test_an_earlier_output_is_replaced_through_its_link_and_keeps_its_mode():
    kept = review(row("K", POTASSIUM), name="drive/review.csv")
    kept.chmod(0o640)
    Path("link.csv").symlink_to(kept)
    write_text("link.csv", "sourceCode\n")
    assert Path("link.csv").is_symlink()
    assert (kept.read_text(), stat.S_IMODE(kept.stat().st_mode)) == ("sourceCode\n", 0o640)
    assert list(kept.parent.iterdir()) == [kept]


def test_a_pipe_is_written_to_and_stays_a_pipe():
    os.mkfifo("pipe")
    reader = os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)
    write_text("pipe", "text")
    assert os.read(reader, 10) == b"text"
    os.close(reader)
    assert Path("pipe").is_fifo()
