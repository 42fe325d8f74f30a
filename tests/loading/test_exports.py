"""Exports as their tools write them. Where a tool is not installed, its output is typed from its manual."""

import bz2
import csv
import datetime as dt
import gzip
import io
import subprocess
import zipfile
from compression import zstd
from pathlib import Path

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from omop_gram.errors import InputError
from omop_gram.files import delimited, lines, read_table
from omop_gram.warehouse import tables
from omop_gram.warehouse.load.exports import ExportFile
from tests.loading.test_load import saved
from tests.support import sql

COLUMNS = ["measurement_id", "measurement_source_value", "value_as_number", "unit_source_value"]
HEADER = ",".join(COLUMNS)
ROWS = [(1, "NA", 140.0, None), (2, "K", None, "mmol/L")]
TEXTS = ['2" tube', '"Rapid", twice', "\\Labs\\K\\", "\\Labs\\Na, K\\", 'a\\"b', "two\nlines", "tab\there", "NA", None]
TEXT_ROWS = [(number, text, None, "g") for number, text in enumerate(TEXTS)]


def read(content, name="measurement.csv", **options):
    """The rows that `load` would insert."""
    file = ExportFile(saved(name, content), **options)
    batches = file.batches(tables.schema(file.table, file.columns))
    return [tuple(row.values()) for batch in batches for row in batch.to_pylist()]


def stored(dsn):
    return sql(dsn, f"SELECT {HEADER} FROM measurement ORDER BY 1")


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(lines, "PIECE_BYTES", 256)
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 1024)


QUOTED = ",".join(f'"{name}"' for name in COLUMNS)
DASHES = ",".join("-" * len(name) for name in COLUMNS)
WRITTEN = {
    "R": f'{QUOTED}\n1,"NA",140,NA\n2,"K",NA,"mmol/L"\n',
    "R with row names": f'"",{QUOTED}\n"1",1,"NA",140,NA\n"2",2,"K",NA,"mmol/L"\n',
    "R's write.csv2": f'{QUOTED}\n1,"NA",140,NA\n2,"K",NA,"mmol/L"\n'.replace(",", ";"),
    "readr": f'{HEADER}\n1,"NA",140,NA\n2,K,NA,mmol/L\n',
    "a quoted header alone": f"{QUOTED}\n1,NA,140,\n2,K,,mmol/L\n",
    "SAS": f"{HEADER}\n1,NA,140,.\n2,K,.,mmol/L\n",
    "SQL Server": f"{HEADER}\r\n1,NA,140,NULL\r\n2,K,NULL,mmol/L\r\n\r\n(2 rows affected)\r\n\r\n"
    "Completion time: 2024-01-31T20:15:00.1234567+01:00\r\n",
    "SQL Server in German": f"{HEADER}\n1,NA,140,NULL\n2,K,NULL,mmol/L\n\n(2 Zeilen betroffen)",
    "SQL Server, then Excel": f"{HEADER}\n1,NA,140,NULL\n2,K,NULL,mmol/L\n,,,\n(2 row(s) affected),,,\n",
    "Databricks": f"{HEADER}\n1,NA,140,null\n2,K,null,mmol/L\n",
    "bcp": f"{HEADER}\n1,NA,140,\0\n2,K,,mmol/L\n",
    "sqlcmd": f"{HEADER}\n{DASHES}\n   1,NA    ,  140,NULL  \n   2,K     , NULL,mmol/L\n\n(2 rows affected)\n",
    "SQL*Plus": f"SQL> @labs\n\n{HEADER}\n{DASHES}\n  1,NA  ,  140,\n\n{HEADER}\n{DASHES}\n  2,K   ,     ,mmol/L\n\n"
    "2 rows selected.\n\nSQL> spool off\n",
    "SQL*Plus with markup": f'\n{QUOTED.upper()}\n1,"NA",140,\n2,"K",,"mmol/L"\n\n2 rows selected.\n\n',
}


@pytest.mark.parametrize("tool", WRITTEN)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_nulls_and_footers_go_and_sodium_stays(tool, encoding):
    assert read(WRITTEN[tool].encode(encoding)) == ROWS
    table = read_table("measurement.csv", COLUMNS)
    assert table.measurement_source_value.tolist() == ["NA", "K"]
    assert table.unit_source_value.tolist() == ["", "mmol/L"]


def test_such_a_file_reaches_the_warehouse(cli, dsn):
    cli("load", saved("measurement.csv", WRITTEN["sqlcmd"]), "--dsn", dsn)
    assert stored(dsn) == ROWS


@pytest.mark.parametrize("word", ["NA", "NULL", "\\N", "."])
def test_a_word_for_null_is_text_in_quotes_and_where_nulls_are_empty(word):
    assert read(f'{HEADER}\n1,"{word}",{word},{word}\n') == [(1, word, None, None)]
    assert read(f"{HEADER}\n1,{word},,{word}\n") == [(1, word, None, word)]


def test_nulls_in_text_columns_alone():
    assert read(f"{HEADER}\n1,NA,140,NULL\n") == ROWS[:1]
    assert read(f'{QUOTED}\n1,"NA",140,NA\n') == ROWS[:1]
    assert read(f'{HEADER}\n1,"NA",140,NA\n') == ROWS[:1]
    synonyms = "concept_id\tconcept_synonym_name\n1\tNULL\n2\tNA\n"
    assert read(synonyms, "CONCEPT_SYNONYM.csv") == [(1, "NULL"), (2, "NA")]


@pytest.mark.parametrize("word", ["NA", "NULL", "\\N", "."])
def test_the_first_null_may_come_late(word):
    assert read(f"{HEADER}\n" + "1,7,1,g\n" * 20_000 + f"2,7,{word},{word}\n")[-1] == (2, "7", None, None)


def test_a_code_that_may_be_sodium_or_null_is_refused():
    with pytest.raises(InputError, match="row 2, column measurement_source_value: NA may be sodium or null"):
        read(f"{HEADER}\n1,NA,140,NA\n2,K,NA,mmol/L\n")
    assert read(f"{HEADER}\n1,NA,NA,NA\n2,50912,1,g\n") == [(1, None, None, None), (2, "50912", 1, "g")]
    codes = read_table(saved("codes.csv", "code,unit,mean\nNA,NA,140\nK,g,NA\n"), ["code"])
    assert codes.to_numpy().tolist() == [["NA", "", "140"], ["K", "g", ""]]


@pytest.mark.parametrize(
    ("options", "rows"),
    [
        (["-c", "COPY t TO STDOUT (HEADER)"], TEXT_ROWS),
        (["-c", r"COPY t TO STDOUT (FORMAT csv, HEADER, NULL '\N')"], TEXT_ROWS),
        (["-c", r"COPY t TO STDOUT (FORMAT csv, HEADER, NULL '\N', DELIMITER E'\t')"], TEXT_ROWS),
        (["-c", "COPY t TO STDOUT (FORMAT csv, HEADER, NULL 'NULL', FORCE_QUOTE *)"], TEXT_ROWS),
        (["--csv", "-c", "TABLE t"], TEXT_ROWS),
        (["-A", "-c", "TABLE t"], ROWS),
        (["-c", "TABLE t"], ROWS),
    ],
)
def test_psql(postgres_dsn, options, rows):
    sql(postgres_dsn, "CREATE TABLE t ({} int, {} text, {} numeric, {} text)".format(*COLUMNS))
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    psql = ["psql", "-X", postgres_dsn]
    subprocess.run([*psql, "-c", "COPY t FROM STDIN (FORMAT csv)"], input=text.getvalue().encode(), check=True)
    assert read(subprocess.run([*psql, *options], capture_output=True, check=True).stdout) == rows


@pytest.mark.parametrize("null", ["", "NULL", "\\N", "NA"])
def test_duckdb(null):
    rows = pa.table(list(zip(*TEXT_ROWS, strict=True)), COLUMNS)
    duckdb.connect().from_arrow(rows).write_csv("written.csv", na_rep=null)
    assert read(Path("written.csv").read_bytes()) == TEXT_ROWS


def test_spark(spark_server, cli, duckdb_dsn):
    from pyspark.sql import SparkSession

    schema = "{} int, {} string, {} double, {} string".format(*COLUMNS)
    rows = SparkSession.getActiveSession().createDataFrame(TEXT_ROWS, schema).repartition(3)
    rows.write.csv(str(Path("in/measurement").resolve()), header=True)
    rows.limit(0).write.csv(str(Path("in/measurement").resolve()), mode="append")
    assert any(not part.stat().st_size for part in Path("in/measurement").glob("part-*"))
    cli("load", "in")
    assert stored(duckdb_dsn) == TEXT_ROWS


def as_spark_writes(text):
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"' if set(text) & set('",\n') else text


@pytest.mark.parametrize("by_spark", [True, False])
@given(st.lists(st.text('a\\", ', max_size=6).map("x{}".format), min_size=1, max_size=4))
def test_quotes_and_backslashes_come_back_under_either_rule(by_spark, texts):
    text = io.StringIO()
    if by_spark:
        text.writelines(f"{as_spark_writes(cell)},1\n" for cell in texts)
    else:
        csv.writer(text).writerows((cell, 1) for cell in texts)
    name = "concept_dimension/part-00000.csv" if by_spark else "concept_dimension.csv"
    assert read("concept_path,upload_id\n" + text.getvalue(), name) == [(cell, 1) for cell in texts]


def test_sparks_first_escape_may_come_late_and_span_pieces(small_blocks):
    texts = ["plain"] * 300 + ['2" tube'] * 40 + ['a\n"b"\nc\\'] * 100
    content = "note_id,note_text\n" + "".join(f"1,{as_spark_writes(text)}\n" for text in texts)
    assert read(content, "note.csv") == [(1, text) for text in texts]


def test_empty_parts_and_markers_are_passed_over_but_an_empty_file_is_refused(cli, duckdb_dsn):
    saved("in/measurement/part-00000-c000.csv", "")
    saved("in/measurement/part-00001-c000.csv.gz", gzip.compress(b""))
    saved("in/measurement/part-00002-c000.csv", WRITTEN["R"])
    saved("in/measurement/.part-00002-c000.csv.crc", "crc")
    saved("in/measurement/_SUCCESS", "")
    saved("in/death/part-00000-c000.csv", "")
    cli("load", *Path("in/measurement").iterdir())
    cli("load", "in")
    assert stored(duckdb_dsn) == ROWS
    assert sql(duckdb_dsn, "SELECT person_id FROM death") == []
    assert "has no header" in cli("load", saved("person_202401311200.csv", ""), status=2).stderr


def parquet(rows):
    sink = io.BytesIO()
    pq.write_table(pa.table(rows), sink)
    return sink.getvalue()


def test_bigquerys_shards(cli, duckdb_dsn):
    packings = {
        "measurement000000000000.csv": bytes,
        "measurement-000000000001.csv.gz": gzip.compress,
        "measurement_000000000002": bytes,
        "measurement000000000003": gzip.compress,
        "measurement000000000004.gz": gzip.compress,
        "measurement.csv000000000005": bytes,
        "measurement/000000000006": bytes,
        "measurement/export-000000000007.csv.bz2": bz2.compress,
        "cdm.measurement000000000008.csv.zst": zstd.compress,
        "measurement.csv-00009-of-00010": bytes,
    }
    for number, (name, pack) in enumerate(packings.items()):
        saved(f"in/{name}", pack(f"measurement_id\n{number}\n".encode()))
    saved("in/measurement000000000010", parquet({"measurement_id": [10]}))
    cli("load", "in")
    assert sql(duckdb_dsn, "SELECT measurement_id FROM measurement ORDER BY 1") == [(n,) for n in range(11)]


@pytest.mark.parametrize(
    ("text", "moment"),
    [
        ("31-JAN-24", "2024-01-31"),
        ("31-JAN-98 12.15.00.000000 AM", "1998-01-31 00:15"),
        ("31-JAN-2024 12.15.00.123456789 PM", "2024-01-31 12:15:00.123456"),
        ("31-JAN-24 08.15.00.000000000 PM -05:00", "2024-01-31 20:15"),
        ("31-JAN-24 08.15.00.000000000 PM EUROPE/PARIS", "2024-01-31 20:15"),
        ("31.01.2024 20:15:00,5", "2024-01-31 20:15:00.5"),
        ("31JAN24", "2024-01-31"),
        ("1JAN2024", "2024-01-01"),
        ("31JAN24:20:15:00", "2024-01-31 20:15"),
        ("31JAN2024:8:15:07.250", "2024-01-31 08:15:07.25"),
        ("Jan 31 2024  8:15PM", "2024-01-31 20:15"),
        ("2024-01-31 20:15:00.1234567 +01:00", "2024-01-31 20:15:00.123456"),
        ("2024-01-31 20:15:00 UTC", "2024-01-31 20:15"),
        ("2024-01-31 12:15:00 America/New_York", "2024-01-31 12:15"),
        ("2024-01-31 20:15:00 CEST", "2024-01-31 20:15"),
        ("20240131.0", "2024-01-31"),
        ("infinity", "9999-12-31"),
        ("-infinity", "0001-01-01"),
    ],
)
def test_times(text, moment):
    rows = read(f"person_id|death_datetime\n1|{text}\n2|\n", "death.csv")
    assert rows == [(1, dt.datetime.fromisoformat(moment)), (2, None)]


@pytest.mark.parametrize(
    "text", ["30-FEB-24", "31JAN24:24:15:00", "31JAN24:20:61", "31-JAN-24 13.15.00 AM", "31.01.24"]
)
def test_what_is_no_certain_time_is_refused(text):
    with pytest.raises(InputError, match="row 2, column death_datetime"):
        read(f"person_id,death_datetime\n1,{text}\n", "death.csv")


def test_a_two_digit_year_among_digits_is_read_once_the_order_is_given():
    assert read("person_id,death_date\n1,31.01.24\n", "death.csv", day_first=True) == [(1, dt.date(2024, 1, 31))]


def test_the_row_settles_the_century_of_a_birth():
    people = "year_of_birth,birth_datetime\n1924,01-MAY-24\n2024,01-MAY-24\n1940,01MAY40\n1960,01MAY60\n"
    assert [birth.year for _, birth in read(people, "person.csv")] == [1924, 2024, 1940, 1960]
    header = "birth_date,age_in_years_num,death_date\n"
    patients = header + "01-MAY-24,88,\n01-MAY-24,1,\n01-MAY-24,,01-MAY-05\n01-MAY-2024,,\n01-MAY-75,,\n"
    assert [row[0].year for row in read(patients, "patient_dimension.csv")] == [1924, 2024, 1924, 2024, 1975]
    with pytest.raises(InputError, match=r"row 2, column birth_date: .* either century"):
        read(header + "01-MAY-24,,\n", "patient_dimension.csv")


def test_an_open_end_stays_in_the_future():
    concepts = read("valid_start_date,valid_end_date\n01-JAN-70,31-DEC-99\n", "concept.csv")
    assert concepts == [(dt.date(1970, 1, 1), dt.date(2099, 12, 31))]
    visits = "visit_start_date,visit_end_date\n01-MAY-24,31-DEC-99\n30-DEC-99,31-DEC-99\n"
    assert [end.year for _, end in read(visits, "visit_occurrence.csv")] == [2099, 1999]


@pytest.mark.parametrize("form", ["csv", "parquet"])
@pytest.mark.parametrize(
    ("table", "floats", "codes"),
    [
        ("measurement", [50912, 7, None, 1234567890123], ["50912", "7", None, "1234567890123"]),
        ("measurement", [1230.0, 1230.1], ["1230.0", "1230.1"]),
        ("condition_occurrence", [428.0, 250.0, None], ["428.0", "250.0", None]),
        ("condition_occurrence", [428.0, 250.01, 84114007], ["428.0", "250.01", "84114007"]),
        ("condition_occurrence", [4280, 486, None], ["4280", "486", None]),
    ],
)
def test_codes_that_pandas_held_as_floats(form, table, floats, codes):
    frame = pd.DataFrame({"person_id": 1, table.split("_")[0] + "_source_value": floats})
    content = frame.to_csv(index=False) if form == "csv" else frame.to_parquet()
    assert read(content, f"{table}.{form}") == [(1, code) for code in codes]


def test_codes_that_r_and_spark_write_with_exponents():
    for written, codes in (("1e+05 50912 1E5", "100000 50912 1E5"), ("8.4114007E7 50912.0", "84114007 50912")):
        assert read("measurement_source_value\n" + written.replace(" ", "\n")) == [(code,) for code in codes.split()]


def test_a_vocabulary_keeps_its_codes():
    codes = ["8000.0", "8000", "8010/3"]
    assert read("concept_code\n" + "\n".join(codes), "CONCEPT.csv") == [(code,) for code in codes]


def test_a_count_of_rows_may_mark_thousands():
    assert len(read(f"{HEADER}\n" + "1,K,4,g\n" * 1200 + "\n1,200 rows selected.\n")) == 1200


def test_codes_that_parquet_holds_as_decimals():
    codes = pa.array(["50912", "428", "250.01"]).cast(pa.decimal128(38, 10))
    content = parquet({"concept_id": [1, 2, 3], "concept_code": codes})
    assert read(content, "concept.parquet") == [(1, "50912"), (2, "428.0"), (3, "250.01")]


def test_athenas_file_may_have_been_through_pandas():
    names = pd.DataFrame({"concept_id": [1, 2], "concept_name": ['2" tube', '"Rapid" test']})
    assert read(names.to_csv(sep="\t", index=False), "CONCEPT.csv") == [(1, '2" tube'), (2, '"Rapid" test')]


def test_such_codes_beside_others_and_in_a_dictionary():
    rows = read("measurement_source_value,value_source_value\n50912.0,1400.0\nK,4.0\n790.0,5.0\n")
    assert rows == [("50912", "1400.0"), ("K", "4.0"), ("790.0", "5.0")]
    assert read_table(saved("names.csv", "code,name\n50912.0,Creatinine\n"), ["code"]).code.tolist() == ["50912"]


@pytest.mark.parametrize(
    ("unit", "saved_as", "named"),
    [("µg", "utf-8", None), ("µg", "cp1252", None), ("мкг", "cp1251", "cp1251"), ("мкг", "utf-8", "cp1251"),
     ("単位", "shift_jis", "sjis"), ("µg", "utf-16-le", "utf-16-le"), ("µg", "cp037", "cp037")],
)  # fmt: skip
def test_the_first_accent_may_come_late(small_blocks, unit, saved_as, named):
    content = (f"{HEADER}\n" + "1,K,4,g\n" * 500 + f"2,K,4,{unit}\n" * 100).encode(saved_as)
    assert read(content, encoding=named)[-100:] == [(2, "K", 4, unit)] * 100
    for prepare in (None, str):
        assert read_table("measurement.csv", COLUMNS, encoding=named, prepare=prepare).iloc[-1, -1] == unit


def test_load_takes_the_named_code_page(cli, duckdb_dsn):
    path = saved("measurement.csv", f"{HEADER}\n1,Калий,4,г\n".encode("cp1251"))
    for name in ("klingon", "base64"):
        assert name in cli("load", path, "--encoding", name, status=2).stderr
    cli("load", path, "--encoding", "cp1251")
    assert stored(duckdb_dsn) == [(1, "Калий", 4, "г")]


def test_two_encodings_in_one_file_are_refused(small_blocks):
    with pytest.raises(InputError, match="not utf_8 throughout"):
        read((f"{HEADER}\n" + "1,K,4,µg\n" * 500).encode() + "2,K,4,µg\n".encode("cp1252"))


def zipped(content):
    sink = io.BytesIO()
    with zipfile.ZipFile(sink, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(zipfile.ZipInfo("measurement.csv"), content)
    return sink.getvalue()


WHOLE = f"{HEADER}\n1,K,4,µg\n2,K,4,µg\n"
CUT = {
    "in the last quoted cell": ("measurement.csv", WHOLE + '3,K,4,"mm'),
    "after a line break in quotes": ("measurement.csv", WHOLE + '3,K,4,"mm\n'),
    "after an opening quote": ("measurement.csv", WHOLE + '3,K,4,"'),
    "in an earlier quoted cell": ("measurement.csv", WHOLE + '3,"K'),
    "after Spark's escape": ("measurement.csv", WHOLE + '3,K,4,"a\\"b"\n4,K,4,"a\\"'),
    "and filled up with zeros": ("measurement.csv", WHOLE + "3,K,4,m" + "\0" * 100),
    "between cells": ("measurement.csv", WHOLE + "3,K"),
    "in a character": ("measurement.csv", (WHOLE + "3,K,4,µ").encode()[:-1]),
    "above its footer": ("measurement.csv", WHOLE + "\n(3 rows affected)\n"),
    "gzip": ("measurement.csv.gz", gzip.compress(WHOLE.encode())[:-9]),
    "zstd": ("measurement.csv.zst", zstd.compress(WHOLE.encode())[:-3]),
    "zip": ("export.zip", zipped(WHOLE)[:-30]),
    "Parquet": ("measurement.parquet", parquet({"measurement_id": [1]})[:-9]),
    "Parquet without an ending": ("measurement000000000000", parquet({"measurement_id": [1]})[:-9]),
}


@pytest.mark.parametrize("cut", CUT)
def test_a_file_that_is_cut_short_loads_nothing(cli, duckdb_dsn, cut):
    name, content = CUT[cut]
    saved("in/death.csv", "person_id\n1\n")
    path = saved(f"in/{name}", content)
    message = cli("load", "in", status=2).stderr
    assert name in message
    assert "cut short" in message
    assert not sql(duckdb_dsn, "SELECT 1 FROM duckdb_tables() WHERE table_name IN ('death', 'measurement')")
    if ".csv" in name:
        with pytest.raises(InputError, match="cut short"):
            read_table(path, COLUMNS)


@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_the_limit_on_columns(form):
    def wide(count):
        names = ["person_id", *(f"c{number}" for number in range(1, count))]
        return ",".join(names) + "\n1" + ",x" * (count - 1) if form == "csv" else parquet({n: [1] for n in names})

    assert len(read(wide(1000), f"person.{form}")[0]) == 1000
    with pytest.raises(InputError, match="limit of 1,000 columns"):
        read(wide(1001), f"person.{form}")
