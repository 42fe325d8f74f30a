"""A file as people really save it reads as the clean one does."""

import csv
import datetime as dt
import io
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from omop_gram.errors import InputError
from omop_gram.files import numbers, read_table, reading, write_csv
from tests.support import sql

HEADER = ["measurement_id", "measurement_source_value", "value_as_number", "measurement_date"]
ROWS = [(1, "0412 µ; a, b", 1234.5, dt.date(2024, 1, 31)), (2, "NA", -0.25, dt.date(2024, 2, 1))]


def content(separator=",", mark=".", dates="%Y-%m-%d", end="\n", encoding="utf-8", case=str, above="", gap=""):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, lineterminator=end)
    writer.writerow(map(case, HEADER))
    writer.writerows((key, code, str(value).replace(".", mark), day.strftime(dates)) for key, code, value, day in ROWS)
    return (above + text.getvalue().replace(end, end + gap)).encode(encoding)


FORMS = {
    "clean": {},
    "semicolons and decimal commas": {"separator": ";", "mark": ","},
    "quoted decimal commas": {"mark": ","},
    "byte-order mark": {"encoding": "utf-8-sig"},
    "Excel's Unicode text": {"encoding": "utf-16", "separator": "\t", "end": "\r\n"},
    "big-endian UTF-16": {"encoding": "utf-16-be", "above": "\ufeff"},
    "Windows": {"encoding": "cp1252", "end": "\r\n"},
    "upper case": {"case": str.upper},
    "blank rows": {"gap": "\n,,,\n"},
    "title": {"above": "Laboratory export, March\n\n"},
    **{dates: {"dates": dates} for dates in ("%d.%m.%Y", "%m/%d/%Y", "%d/%m/%Y", "%d-%b-%Y", "%Y-%m-%dT00:00:00Z")},
}


@pytest.mark.parametrize("form", FORMS)
def test_exports(cli, duckdb_dsn, form):
    Path("measurement.csv").write_bytes(content(**FORMS[form]))
    cli("load", "measurement.csv")
    assert sql(duckdb_dsn, f"SELECT {', '.join(HEADER)} FROM measurement ORDER BY 1") == ROWS


@pytest.mark.parametrize("form", [*FORMS, "xlsx"])
def test_tables_that_people_edit(form):
    path = Path("codes.xlsx" if form == "xlsx" else "codes.csv")
    if form == "xlsx":
        pd.DataFrame(ROWS, columns=HEADER).to_excel(path, index=False, startrow=2)
    else:
        path.write_bytes(content(**FORMS[form]))
    table = read_table(path, HEADER)
    assert table.measurement_source_value.tolist() == ["0412 µ; a, b", "NA"]
    assert numbers(table, "value_as_number").tolist() == [1234.5, -0.25]


@given(st.text("µ−奋测肛霸ÅéŁ℃ a1", min_size=1, max_size=12), st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
def test_unusual_characters_never_change_the_encoding(tmp_path_factory, name, encoding):
    path = tmp_path_factory.mktemp("saved") / "codes.csv"
    path.write_text(f"code,name\nµ,{name}\n", encoding)
    assert read_table(path, ["code", "name"]).to_numpy().tolist() == [["µ", name]]


def test_a_comma_that_may_mark_thousands_is_refused_with_its_row():
    Path("codes.csv").write_text('code,mean\na,7\nb,"1,234"\n')
    with pytest.raises(InputError, match=r"codes.csv, row 3, column mean: the value '1,234' has a comma"):
        numbers(read_table("codes.csv", ["code"], ["mean"]), "mean")


@pytest.mark.parametrize("text", ['code,mean\nb,1.015\na,"4,1"\n', "code;mean\nb;250.000\na;950\n"])
def test_so_is_a_point_that_may_mark_thousands(text):
    Path("codes.csv").write_text(text)
    with pytest.raises(InputError, match=r"row 2, column mean: .* has a point"):
        numbers(read_table("codes.csv", ["code"], ["mean"]), "mean")


@pytest.mark.parametrize(
    ("text", "mean"),
    [('code,mean\n"1,25",1.015', 1.015), ("code;mean\n12.5;4,1", 4.1), ("code;mean\na;1.234,5", 1234.5)],
)
def test_a_code_says_nothing_of_the_decimal_mark(text, mean):
    Path("codes.csv").write_text(text)
    assert numbers(read_table("codes.csv", ["code"], ["mean"]), "mean").tolist() == [mean]


def test_a_line_break_within_quotes_is_text_but_two_stray_quotes_are_refused():
    Path("codes.csv").write_text('code,name,unit\na,"Sodium,\nserum",g\n')
    assert read_table("codes.csv", ["code"]).name.tolist() == ["Sodium,\nserum"]
    Path("codes.csv").write_text('code,name,unit\na,"K,g\nb,Na,g\nc,Tube 5",g\n')
    with pytest.raises(InputError, match="row 2: a quote is opened"):
        read_table("codes.csv", ["code"])


def test_a_file_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(reading, "LIMIT_BYTES", 1 << 20)
    pd.DataFrame({"code": ["x" * 100] * 20_000}).to_csv("codes.csv.gz")
    with pytest.raises(InputError, match="larger than the limit of 1 MB"):
        read_table("codes.csv.gz", ["code"])


@given(st.lists(st.text("=+-@'\",;\t aµ1", max_size=8), min_size=1, max_size=5))
def test_written_cells_never_run_as_formulas_and_read_back_unchanged(tmp_path_factory, names):
    path = tmp_path_factory.mktemp("written") / "out.csv"
    write_csv(pd.DataFrame({"code": "c", "name": names}), path)
    with path.open(newline="", encoding="utf-8-sig") as file:
        assert not any(row["name"].startswith(("=", "+", "-", "@", "\t")) for row in csv.DictReader(file))
    assert read_table(path, ["code", "name"], unescape=True).name.tolist() == names
