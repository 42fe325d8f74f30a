"""Two tiny warehouses with worked answers, which between them use every template.

Spark is too slow for most other tests, so these also hold a row of each kind that is easily misread.
"""

import datetime as dt
from pathlib import Path

import pyarrow as pa
import pytest

import omop_gram
from omop_gram import demo
from omop_gram.study.heart_failure import is_heart_failure
from omop_gram.warehouse import Migration, ResultTable
from omop_gram.warehouse.extract import loinc
from omop_gram.warehouse.extract.placeholder_dates import RealDates
from omop_gram.warehouse.results.tables import extraction as staged
from omop_gram.warehouse.schemas import columns
from omop_gram.warehouse.studies import reading as cohorts
from tests.engines import lab_reference as reference
from tests.extraction.test_diagnoses import PEOPLE, VISITS, concept, condition
from tests.extraction.test_doubted_diagnoses import observation, with_status
from tests.support import load_rows, sql, write_rows

BIG_ID = 2**53 + 1
ODD = "a'b\"c\\d ${env:HOME} {x} :y %s µ"
POTASSIUM, SODIUM, RETIRED = 3023103, 3019550, 3000001
FAMILY_HISTORY, INPATIENT, NEVER = 4167217, 9201, "9999-12-31"


def day(text):
    return dt.date.fromisoformat(text)


def rows_of(warehouse, table, names, **where):
    return sorted(zip(*warehouse.results.arrow(table, **where).select(names.split()).to_pydict().values(), strict=True))


def review(*decisions):
    rows = [{"sourceCode": code, "mappingStatus": "APPROVED", "conceptId": 0} | more for code, more in decisions]
    return write_rows(Path("review.csv"), rows)


def omop(dsn):
    labs = _load_omop(dsn)
    with omop_gram.connect(dsn) as warehouse:
        checked = omop_gram.check(warehouse)
        assert (checked.facts["vocabulary_version"], checked.facts["loinc_concepts"]) == ("v5", 2)
        assert checked.coverage["measurements_mapped"] == pytest.approx(1 / len(labs))
        assert warehouse.source_name() == demo.NAME
        _extract_omop(warehouse, labs)
        _study_omop(warehouse, dsn)
        _gaps_and_sizes(warehouse)
        _migration(warehouse)
        vocabulary = loinc.read_vocabulary(warehouse)
        assert vocabulary.concepts.set_index("loinc").system.dropna().to_dict() == {"2823-3": "Ser/Plas"}
        assert vocabulary.synonyms.to_pylist() == [{"loinc": "2823-3", "synonym": "Kalium"}]
        _write_back_omop(warehouse, dsn, labs)


def _load_omop(dsn):
    labs = reference.measurements(seed=4, n=600)
    labs[-3] |= {"measurement_source_concept_id": 50, "measurement_concept_id": SODIUM}
    labs[-1]["measurement_source_value"] = labs[-2]["measurement_source_value"] = ODD
    labs[-1]["measurement_id"] = BIG_ID
    moved = list(reference.as_other_etls_store(labs[:-3], seed=4))
    for row, absurd in zip((row for row in moved if reference.kind(row) == "sentinel"), (1e200, 1e-200), strict=False):
        row["value_as_number"] = absurd
    test = {"domain_id": "Measurement", "standard_concept": "S"}
    conditions = [
        condition("4280"),
        condition("E8801"),
        condition("I10", 2),
        condition("", 2, concept=2),
        condition("I10", 5, day="2018-03-04"),  # The visit is another person's.
        condition("I10X†", 2),  # With a national filler and mark.
        condition("I50.9", None, day=NEVER),
        with_status("I50.9", "Ruled out") | {"visit_occurrence_id": 2},
        condition("I50.9 V", 2),  # Suspected, in Germany.
    ]
    ancestry = [(1, 2), (FAMILY_HISTORY, 70), (INPATIENT, 71)]
    links = [(9, 1, "Maps to"), (POTASSIUM, 60, "Has system"), (RETIRED, SODIUM, "Maps to")]
    load_rows(
        dsn,
        person=PEOPLE[:1],
        person_2=[{"person_id": BIG_ID, "year_of_birth": 1900}],
        visit_occurrence=[VISITS[0] | {"visit_concept_id": 71}, VISITS[1] | {"visit_end_date": NEVER}, VISITS[2]],
        observation=[observation("I50.9", 70, observation_id=1, visit_occurrence_id=2)],
        condition_occurrence=[row | {"condition_occurrence_id": n} for n, row in enumerate(conditions)],
        measurement=moved + labs[-3:],
        cdm_source=[{"cdm_source_name": demo.NAME}],
        cohort=[{"cohort_definition_id": n, "subject_id": 1, "cohort_start_date": f"201{n}-01-01"} for n in (5, 6)],
        vocabulary=[{"vocabulary_id": "None", "vocabulary_version": "v5"}],
        concept=[
            *reference.CONCEPTS,
            *(concept(n, "SNOMED", f"s{n}") for n in (1, 2)),
            concept(9, "ICD9CM", "428.0"),
            concept(50, "Site", "Its own name"),
            concept(60, "Part", "Ser/Plas"),
            concept(POTASSIUM, "LOINC", "2823-3") | test,
            concept(SODIUM, "LOINC", "2951-2") | test,
            concept(RETIRED, "LOINC", "2947-0") | {"domain_id": "Measurement", "invalid_reason": "U"},
        ],
        concept_synonym=[{"concept_id": POTASSIUM, "concept_synonym_name": "Kalium"}],
        concept_relationship=[{"concept_id_1": a, "concept_id_2": b, "relationship_id": name} for a, b, name in links],
        concept_ancestor=[
            {"ancestor_concept_id": high, "descendant_concept_id": low, "min_levels_of_separation": 1}
            for high, low in ancestry
        ],
        source_to_concept_map=[{"source_code": "K", "source_code_description": ODD, "target_concept_id": 0}],
    )
    load_rows(dsn, person=[{"person_id": BIG_ID, "year_of_birth": 1960, "race_source_value": ODD}])
    assert sorted(sql(dsn, "SELECT person_id, year_of_birth, race_source_value FROM person")) == [
        (1, 1950, None),
        (BIG_ID, 1960, ODD),
    ]
    return labs


def _extract_omop(warehouse, labs):
    extracted = omop_gram.extract(warehouse)
    reference.assert_aggregates(extracted.lab_aggregate, reference.aggregates(labs))
    reference.assert_panels(extracted.lab_panel, reference.panels(labs))
    named = extracted.lab_aggregate.dropna(subset="name").fillna({"loinc": ""})
    assert set(named[["source", "code", "name", "loinc"]].itertuples(index=False, name=None)) == {
        ("", "K", ODD, ""),
        ("Site", "once", "Its own name", "2951-2"),
    }
    bands = loinc.read_patient_bands(warehouse, 2).set_index("code").loc[[ODD]]
    assert sorted(bands[["band", "n_patients", "total"]].to_numpy().tolist()) == [[1, 1, 1], [2, 1, 2]]
    assert rows_of(warehouse, staged.VISIT_CODE, "visit_id visit_date vocabulary_id code") == [
        (-20180304, day("2018-03-04"), "ICD10CM", "I10"),
        (2, day("2017-06-01"), "ICD10CM", "I10"),
        (2, day("2017-06-01"), "SNOMED", "s2"),
        (9, day("2014-01-05"), "ICD9CM", "428.0"),
        (9, day("2014-01-05"), "ICD9CM", "E880.1"),
    ]
    assert rows_of(warehouse, staged.VISIT_CODE, "visit_type", code="428.0") == [("inpatient",)]
    counts = extracted.row_counts.groupby("reason").n_rows.sum()
    assert list(counts[["family history", "suspected", "ruled out", "no date"]]) == [1, 1, 1, 1]
    assert rows_of(warehouse, staged.PATIENT, "person_id sex birth_year") == [(1, "F", 1950), (BIG_ID, None, 1960)]
    assert rows_of(warehouse, staged.PATIENT_PERIOD, "start_date end_date", person_id=1) == [
        (day("2014-01-01"), day("2018-03-04"))
    ]
    omop_gram.build_ccs(warehouse)
    assert rows_of(warehouse, staged.CODE_ANCESTOR, "distance ancestor", code="s2") == list(
        enumerate(["SNOMED:s1", "CCS:108", "CCS-level:7", "ROOT"], 1)
    )
    assert sum(n for (n,) in rows_of(warehouse, staged.CODE_COVERAGE, "n_rows", year=2017)) == 2


def _study_omop(warehouse, dsn):
    records, heart_failure, _ = cohorts.read_records(warehouse, is_heart_failure)
    assert [records.codes[code] for code in records.diagnoses(slice(None)).code] == [
        *("ICD9CM:428.0", "ICD9CM:E880.1", "ICD10CM:I10", "SNOMED:s2", "ICD10CM:I10")
    ]
    assert heart_failure.onset.min() == (day("2014-01-01") - day("1970-01-01")).days
    assert list(cohorts.read_cohort(warehouse, records, 6, "cohort").day) == [
        (day("2016-01-01") - day("1970-01-01")).days
    ]
    assert cohorts.read_groups(warehouse, records).race.dropna().to_dict() == {1: ODD}
    period = {"observation_period_id": 1, "person_id": 1, "observation_period_end_date": "2019-01-01"}
    load_rows(dsn, observation_period=[period])
    warehouse.refresh()
    last_days = columns(date="end_date last_visit last_condition")
    (ends,) = warehouse.query("omop/period_end", last_days, real=RealDates()).to_pylist()
    assert list(ends.values()) == [day("2019-01-01"), day("2017-06-01"), day("2018-03-04")]


def _gaps_and_sizes(warehouse):
    """Templates that a whole and tidy warehouse never needs."""
    db = warehouse.db

    def answer(template, schema, **parameters):
        return [tuple(row.values()) for row in warehouse.query(template, schema, **parameters).to_pylist()]

    period = columns(integer="person_id", date="start_date end_date")
    patient = columns(integer="person_id birth_year is_marked_dead", text="sex", date="death_date")
    first, last = day("2010-01-01"), day("2012-01-01")
    with (
        db.staged(pa.Table.from_pylist([{"person_id": 1}], period)) as open_period,
        db.staged(pa.Table.from_pylist([{"person_id": 1, "start_date": first, "end_date": last}], period)) as seen,
        db.staged(pa.Table.from_pylist([{"person_id": 1, "is_marked_dead": 1}], patient)) as dead,
    ):
        visit_code = warehouse.results.name(staged.VISIT_CODE)
        closed = answer("common/diagnoses/closed_period", period, period=open_period, seen=seen, visit_code=visit_code)
        assert closed == [(1, first, day("2018-03-04"))]
        assert answer("common/diagnoses/dated_death", columns(date="death_date"), patient=dead, seen=seen) == [(last,)]
        stored = {"patient": dead, "patient_period": seen, "visit_code": visit_code}
        counts = columns(integer="n_people n_deaths n_periods n_visits")
        assert answer("common/diagnoses/stored_count", counts, **stored) == [(1, 0, 1, 2)]
    below = columns(integer="ancestor_id concept_id")
    assert answer("omop/concept_below", below, ancestors=[1], values=[2, 9]) == [(1, 2)]
    cohort = {"cohort": warehouse.table("cohort"), "column": "cohort_definition_id", "id": 5}
    assert warehouse.count("common/cohort_size", **cohort) == 1
    sizes = columns(integer="n_rows n_filled")
    assert answer("common/source_size", sizes, table="concept", column="invalid_reason", first_local_concept=60) == [
        (4, 0)
    ]


def _migration(warehouse):
    results, rows = warehouse.results, [{"n": 1, "note": ODD}]
    new = ResultTable("grown", columns(integer="n", text="note"), migrations=(Migration(added={"note": ODD}),))
    results.write(ResultTable("grown", columns(integer="n")), pa.table({"n": [1]}))
    assert results.arrow(new).to_pylist() == rows
    results.create(new)
    everything = {"table": new, "columns": new.schema.names, "where": {}}
    assert results.query("common/select_rows", new.schema, **everything).to_pylist() == rows


def _write_back_omop(warehouse, dsn, labs):
    def mapped(table):
        query = f"SELECT measurement_id, measurement_concept_id FROM {table} WHERE measurement_concept_id > 0"
        return dict(sql(dsn, query))

    def ours():
        return sql(dsn, "SELECT concept_code FROM concept WHERE vocabulary_id = 'omop-gram' ORDER BY 1")

    before = mapped("measurement")
    for target, message in [(RETIRED, str(SODIUM)), (123, "123")]:
        with pytest.raises(omop_gram.InputError, match=message):
            omop_gram.apply_mappings(warehouse, review(("K", {"conceptId": target})), dry_run=True)
    omop_gram.apply_mappings(
        warehouse,
        review(("K", {"conceptId": POTASSIUM}), (ODD, {"conceptId": SODIUM})),
        backfill=True,
        source_vocabulary_id="LIS",
    )
    targets = {"K": POTASSIUM, ODD: SODIUM, "once": SODIUM}
    expected = {
        row["measurement_id"]: targets[code] for row in labs if (code := row["measurement_source_value"]) in targets
    }
    assert mapped("measurement") == mapped("omop_gram.mapped_measurement") == expected
    assert ours() == [("K",), (ODD,)]
    omop_gram.undo_mappings(warehouse)
    assert (mapped("measurement"), ours()) == (before, [])
    assert sql(dsn, "SELECT COUNT(*) FROM measurement") == [(len(labs),)]


def i2b2(dsn):
    labs = reference.measurements(seed=5, n=600)
    path, seen = "\\Labs\\K\\", {"patient_num": 1, "encounter_num": 9, "start_date": "2014-01-01"}
    paths = {
        path: "LOINC:2823-3",
        "\\Dx\\Heart\\": "ICD9:428",
        "\\Dx\\Heart\\a\\": "SNOMED:1",
        "\\Labs\\Na\\": "LAB:NA",
    }
    term = {"c_fullname": path, "c_hlevel": 1, "c_name": "K", "c_basecode": "LOINC:2823-3", "c_dimcode": path}
    term |= {"c_synonym_cd": "N", "c_visualattributes": "LA", "c_tablename": "concept_dimension", "c_operator": "LIKE"}
    term |= {"c_columnname": "concept_path", "c_facttablecolumn": "concept_cd", "m_applied_path": "@"}
    diagnoses = [("ICD9:401.9", "@"), ("ICD9:401.9", "PRINCIPAL"), ("SNOMED:1", "BILLING")]
    diagnoses += [("ICD9:428.0", "@"), ("ICD9:428.0", "DX:RULED_OUT")]
    units = reference.as_facts_with_units_in_terms(labs, seed=5)
    patient = {"patient_num": 1, "sex_cd": "f", "birth_date": "1950-05-05", "vital_status_cd": "Y", "death_date": NEVER}
    load_rows(
        dsn,
        patient_dimension=[patient | {"race_cd": "asian "}],
        visit_dimension=[seen | {"end_date": "2014-01-05 10:00:00", "inout_cd": "I"}],
        observation_fact=units["observation_fact"] + [seen | {"concept_cd": c, "modifier_cd": m} for c, m in diagnoses],
        concept_dimension=[
            {"concept_path": at, "concept_cd": code, "name_char": code[::-1]} for at, code in paths.items()
        ],
        qt_patient_set_collection=[
            {"patient_set_coll_id": n, "result_instance_id": n, "patient_num": n} for n in (1, 2)
        ],
        table_access=[
            {"c_table_cd": "L", "c_table_name": "I2B2", "c_hlevel": 0, "c_fullname": "\\Labs\\"},
            {"c_table_cd": "U", "c_table_name": "labs"},
        ],
        labs=units["labs"],
        i2b2=[term],
    )
    with omop_gram.connect(dsn) as warehouse:
        extracted = omop_gram.extract(warehouse)
        reference.assert_aggregates(extracted.lab_aggregate, reference.aggregates(labs), "LAB:")
        reference.assert_panels(extracted.lab_panel, reference.panels(labs), "LAB:")
        assert list(extracted.lab_aggregate.name.dropna()) == ["AN:BAL"]
        assert rows_of(warehouse, staged.ROW_COUNT, "n_rows", reason="modifier row") == [(len(labs) + 3,)]
        assert rows_of(warehouse, staged.VISIT_CODE, "visit_date visit_type code") == [
            (day("2014-01-05"), "inpatient", code) for code in ("1", "401.9")
        ]
        assert rows_of(warehouse, staged.PATIENT, "sex birth_year death_date") == [("F", 1950, day("2014-01-05"))]
        records, heart_failure, _ = cohorts.read_records(warehouse, is_heart_failure)
        assert len(heart_failure) == 1  # The SNOMED code lies under ICD's heart failure.
        assert cohorts.read_groups(warehouse, records).fillna("").to_numpy().tolist() == [["asian", ""]]
        assert list(cohorts.read_patient_set(warehouse, records, 1)) == [0]
        assert list(loinc.read_ontology(warehouse).concepts.loinc) == ["2823-3"]

        terms = "SELECT c_basecode, TRIM(c_visualattributes) FROM i2b2 ORDER BY 1"
        omop_gram.apply_mappings(warehouse, review(("LAB:K", {"ADD_INFO:loinc": "LOINC:2823-3"})))
        assert sql(dsn, terms) == [("LAB:K", "LA"), ("LOINC:2823-3", "FA")]
        assert sql(dsn, "SELECT COUNT(*) FROM omop_gram.mapped_measurement WHERE loinc = '2823-3'") == [
            (sum(row["measurement_source_value"] == "K" for row in labs),)
        ]
        omop_gram.undo_mappings(warehouse)
        assert sql(dsn, terms) == [("LOINC:2823-3", "LA")]
