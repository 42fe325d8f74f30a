import datetime as dt
import gzip
import zipfile
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from omop_gram.warehouse import tables
from tests.support import load_rows, sql, write_rows

CONCEPT_HEADER = "concept_id\tconcept_name\tvocabulary_id\tconcept_code\tvalid_start_date\tinvalid_reason"


def saved(name, text):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def test_athena_files_keep_their_quotes_their_na_and_their_packed_dates(cli, dsn):
    rows = ['1\t"Rapid test\tLOINC\tNA\t20180304\t\r\n', '2\tSize 2" x 3"\tNone\t0389\t19700101\tD\n']
    cli("load", saved("CONCEPT.csv", CONCEPT_HEADER + "\n" + "".join(rows)), "--dsn", dsn)
    assert sql(dsn, f"SELECT {CONCEPT_HEADER.replace(chr(9), ',')} FROM concept ORDER BY 1") == [
        (1, '"Rapid test', "LOINC", "NA", dt.date(2018, 3, 4), None),
        (2, 'Size 2" x 3"', "None", "0389", dt.date(1970, 1, 1), "D"),
    ]


def test_epoch_seconds_are_refused_without_showing_the_value(cli):
    result = cli("load", saved("death.csv", "person_id,death_date\n1,2020-01-01\n2,1520121600\n"), status=2)
    assert "death.csv, row 3, column death_date" in result.stderr
    assert "1520121600" not in result.output


def test_long_and_negative_ids_survive_beside_empty_cells(dsn):
    ids = [9007199254740993, None, -9223372036854775807]
    rows = [{"condition_occurrence_id": row, "visit_occurrence_id": visit} for row, visit in enumerate(ids)]
    load_rows(dsn, condition_occurrence=rows)
    assert sql(dsn, "SELECT visit_occurrence_id FROM condition_occurrence ORDER BY condition_occurrence_id") == [
        (visit,) for visit in ids
    ]


def test_an_id_that_a_spreadsheet_rounded_is_refused(cli):
    assert "rounded" in cli("load", saved("person.csv", "person_id\n9.00720E+15\n"), status=2).stderr


def test_exports_of_both_versions_and_any_case_join_in_one_table(cli, dsn):
    saved("a/VISIT_OCCURRENCE.csv", "VISIT_OCCURRENCE_ID,PERSON_ID,ADMITTING_SOURCE_VALUE\n1,7,home\n")
    saved(
        "b/visit_occurrence_2.csv.gz",
        gzip.compress(b"visit_occurrence_id,person_id,admitted_from_source_value\n2,7,ER\n"),
    )
    cli("load", "a", "b", "--dsn", dsn)
    query = "SELECT visit_occurrence_id, admitting_source_value, admitted_from_source_value FROM visit_occurrence"
    assert sorted(sql(dsn, query)) == [(1, "home", None), (2, None, "ER")]


@pytest.mark.parametrize("version", ["5.3", "5.4"])
def test_every_column_of_the_specification_gets_a_fitting_type(shared, version):
    fields = pd.read_csv(shared / f"data/omop/OMOP_CDMv{version}_Field_Level.csv.gz", encoding="latin-1")
    fitting = {"integer": pa.int64(), "bigint": pa.int64(), "float": pa.float64(), "date": pa.date32()}
    fitting["datetime"] = pa.timestamp("us")
    wrong = [
        (table, column, kind)
        for table, column, kind in fields[["cdmTableName", "cdmFieldName", "cdmDatatype"]].map(str.lower).to_numpy()
        if table not in tables.KNOWN or tables.column_type(table, column) != fitting.get(kind, pa.string())
    ]
    assert [(table, column) for table, column, _ in wrong if column != "quantity"] == []  # Read as a float everywhere.


def test_folders_zips_and_parquet_give_the_same_rows(cli, dsn):
    saved("plain/person.csv", "person_id,year_of_birth\n1,1950\n")
    with zipfile.ZipFile("export.zip", "w") as archive:
        archive.writestr("cdm/person.csv", "person_id,year_of_birth\n2,1960\n")
        archive.writestr("__MACOSX/cdm/._person.csv", "junk")
    Path("parts/person").mkdir(parents=True)
    pq.write_table(pa.table({"PERSON_ID": [3], "year_of_birth": [1970.0]}), "parts/person/part-00000.snappy.parquet")
    cli("load", "plain", "export.zip", "parts", "--dsn", dsn)
    assert sql(dsn, "SELECT person_id, year_of_birth FROM person ORDER BY 1") == [(1, 1950), (2, 1960), (3, 1970)]


def test_a_partitions_column_comes_from_its_folder(cli, duckdb_dsn):
    rows = pa.table({"measurement_id": [1, 2, 3], "unit_source_value": ["mg/dL", "µmol/L", None]})
    pq.write_to_dataset(rows, "in/measurement", partition_cols=["unit_source_value"])
    saved("in/measurement/labs_of_march.csv", "measurement_id,unit_source_value\n4,g\n")
    saved("in/vocabulary/CONCEPT_CPT4.csv", CONCEPT_HEADER)
    assert "CONCEPT_CPT4.csv is skipped" in cli("load", "in").stderr
    units = sql(duckdb_dsn, "SELECT unit_source_value FROM measurement ORDER BY measurement_id")
    assert units == [("mg/dL",), ("µmol/L",), (None,), ("g",)]


def test_athenas_file_may_have_been_through_excel(cli, duckdb_dsn):
    names = ['"Failure, acute"', '"2"" tube"', '"Rapid" test']
    rows = [f"{number}\t{name}\tLOINC\t1\t20180304\t" for number, name in enumerate(names)]
    cli("load", saved("CONCEPT.csv", "\r\n".join([CONCEPT_HEADER, *rows]).encode("utf-16")))
    stored = sql(duckdb_dsn, "SELECT concept_name FROM concept ORDER BY concept_id")
    assert stored == [("Failure, acute",), ('2" tube',), ('"Rapid" test',)]


def test_loading_again_doubles_nothing_and_takes_corrections(cli, dsn):
    rows = [{"measurement_id": 1, "person_id": 1, "value_as_number": 0.1}, {"measurement_id": 2, "person_id": 1}]
    write_rows(Path("measurement.csv"), rows)
    cli("load", "measurement.csv", "--dsn", dsn)
    again = cli("load", "measurement.csv", "--dsn", dsn, "--json").json["tables"]
    assert again == [{"table": "measurement", "files": 1, "added": 0, "replaced": 0, "rows": 2}]
    load_rows(dsn, measurement=[{"measurement_id": n, "person_id": 1, "value_as_number": 5} for n in (2, 3)])
    assert sql(dsn, "SELECT measurement_id, value_as_number FROM measurement ORDER BY 1") == [(1, 0.1), (2, 5), (3, 5)]


def test_two_files_that_disagree_on_a_person_are_refused(cli, dsn):
    saved("in/person_1.csv", "person_id,year_of_birth\n1,1950\n")
    saved("in/person_2.csv", "person_id,year_of_birth\n1,1990\n")
    assert "different rows under the same person_id" in cli("load", "in", "--dsn", dsn, status=2).stderr


def test_one_bad_file_loads_nothing(cli, dsn):
    load_rows(dsn, death=[{"person_id": 1, "death_date": "2020-01-01"}])
    saved("in/death.csv", "person_id,death_date\n2,2021-01-01\n")
    saved("in/person.csv", "person_id,year_of_birth\n2,long ago\n")
    cli("load", "in", "--dsn", dsn, status=2)
    assert sql(dsn, "SELECT person_id FROM death") == [(1,)]
    assert sql(dsn, "SELECT status FROM omop_gram.run ORDER BY run_id") == [("done",), ("failed",)]


def test_day_and_month_are_never_guessed(cli, duckdb_dsn):
    saved("death.csv", "person_id,death_date\n1,01/02/2024\n")
    assert "--date-order" in cli("load", "death.csv", status=2).stderr
    cli("load", "death.csv", "--date-order", "dmy")
    assert sql(duckdb_dsn, "SELECT death_date FROM death") == [(dt.date(2024, 2, 1),)]
    cli("load", saved("death.csv", "person_id,death_date\n1,01.02.2024\n"), "--date-order", "mdy")
    assert sql(duckdb_dsn, "SELECT death_date FROM death") == [(dt.date(2024, 1, 2),)]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("notes.csv", "a,b\n1,2\n", "holds no OMOP, Athena or i2b2 table"),
        ("person.csv", "1,1950\n", "has no header"),
        ("person.csv", "person_id,person_id\n1,1\n", "two columns named person_id"),
        ("person.csv", "person_id,year_of_birth\n1,1950,extra\n", "row 2: it has 3 fields"),
        ("person.csv.gz", gzip.compress(b"person_id\n" + b"1\n" * 999, mtime=0)[:-9], "Cannot read"),
        ("export.zip", b"no zip", "Cannot read"),
        ("person.parquet", b"no parquet", "Cannot read"),
    ],
)
def test_bad_files_are_named_with_their_cause(cli, name, content, cause):
    message = cli("load", saved(name, content), status=2).stderr
    assert name in message
    assert cause in message


def test_a_zip_that_unpacks_beyond_any_export_is_refused(cli):
    with zipfile.ZipFile("export.zip", "w", zipfile.ZIP_BZIP2) as archive, archive.open("person.csv", "w") as member:
        for _ in range(140):
            member.write(b"0" * 2**20)
    assert "500 times its size" in cli("load", "export.zip", status=2).stderr
