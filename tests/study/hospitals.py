"""Generated and hand-made warehouses for the prediction tests."""

import tempfile
from contextlib import contextmanager
from datetime import date, timedelta
from functools import cache
from pathlib import Path

import pandas as pd

import omop_gram
from omop_gram import demo
from omop_gram.job.hierarchy import ensure_hierarchy
from omop_gram.study.definition import Study
from omop_gram.warehouse.studies.reading import read_source

QUICK = {"members": 1, "max_epochs": 2, "folds": 1}


def day(number):
    return date(2010, 1, 1) + timedelta(int(number))


def day_numbers(days):
    return [int(each) - (day(0) - date(1970, 1, 1)).days for each in days]


@cache
def hospital(people=1200, **options):
    return demo.generate(people, labs=False, **options)


def omop(people=1200, coding="icd", **options):
    tables = demo.as_omop(hospital(people, **options), coding)
    return {name: rows for name, rows in tables.items() if name != "measurement"}


def load(warehouse, tables):
    with tempfile.TemporaryDirectory() as folder:
        frames = {name: pd.DataFrame(rows) for name, rows in tables.items() if len(rows)}
        omop_gram.load(warehouse, demo.export(frames, Path(folder)))


@contextmanager
def opened(tables, dsn="duckdb:///:memory:"):
    with omop_gram.connect(dsn) as warehouse:
        load(warehouse, tables)
        yield warehouse


def source_of(tables, as_of=None, **options):
    with opened(tables) as warehouse:
        return read_source(warehouse, ensure_hierarchy(warehouse), Study.of(**options), as_of)


def cohort(number, people, dates):
    return pd.DataFrame({"cohort_definition_id": number, "subject_id": people, "cohort_start_date": dates})


def by_hand(people):
    """Each person id has `visits` as (first day, last day, code...); and maybe `periods`, `death`, `born`."""
    tables = {
        name: [] for name in ("person", "death", "observation_period", "visit_occurrence", "condition_occurrence")
    }

    def add(table, person, **row):
        number = 10**6 - len(tables[table])  # Ids fall as time passes.
        tables[table].append({f"{table}_id": number, "person_id": person, **row})
        return number

    for person, facts in people.items():
        add("person", person, year_of_birth=facts.get("born", 1950), gender_concept_id=8532)
        if "death" in facts:
            tables["death"].append({"person_id": person, "death_date": day(facts["death"])})
        for start, end in facts.get("periods", [(0, 800)]):
            dates = {"observation_period_start_date": day(start), "observation_period_end_date": day(end)}
            add("observation_period", person, **dates)
        for start, end, *codes in facts["visits"]:
            visit = add("visit_occurrence", person, visit_start_date=day(start), visit_end_date=day(end))
            for code in codes:
                row = {"visit_occurrence_id": visit, "condition_start_date": day(start), "condition_source_value": code}
                add("condition_occurrence", person, **row)
    return tables
