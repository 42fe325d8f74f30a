"""The same hospital as OMOP tables or as i2b2 tables."""

from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from omop_gram.demo import vocabulary
from omop_gram.demo.hospital import Hospital

Tables = dict[str, pd.DataFrame]

_LESS_THAN = 4171756


def as_omop(hospital: Hospital, coding: Literal["icd", "snomed"] = "icd") -> Tables:
    """With `snomed`, diagnoses are made-up concepts whose only hierarchy is `concept_ancestor`."""
    people, visits, diagnoses, labs = hospital.people, hospital.visits, hospital.diagnoses, hospital.lab_results
    terms = vocabulary.snomed(diagnoses) if coding == "snomed" else vocabulary.icd_concepts(diagnoses)
    loinc = vocabulary.loinc(hospital.lab_tests)
    tables = {
        "person": {
            "person_id": people.person_id,
            "gender_concept_id": people.sex.map({"F": 8532, "M": 8507}),
            "year_of_birth": people.birth_year,
        },
        "observation_period": {
            "observation_period_id": hospital.periods.person_id,
            "person_id": hospital.periods.person_id,
            "observation_period_start_date": hospital.periods.start,
            "observation_period_end_date": hospital.periods.end,
        },
        "death": {"person_id": people.person_id[people.died], "death_date": people.end[people.died]},
        "visit_occurrence": {
            "visit_occurrence_id": visits.visit_id,
            "person_id": visits.person_id,
            "visit_concept_id": visits.visit_type.map({"inpatient": 9201, "outpatient": 9202, "emergency": 9203}),
            "visit_start_date": visits.start,
            "visit_end_date": visits.end,
        },
        "condition_occurrence": {
            "condition_occurrence_id": diagnoses.index + 1,
            "person_id": diagnoses.person_id,
            "visit_occurrence_id": diagnoses.visit_id,
            "condition_start_date": diagnoses.start,
            **terms.condition_columns,
        },
        "measurement": {
            "measurement_id": labs.index + 1,
            "person_id": labs.person_id,
            "visit_occurrence_id": labs.visit_id,
            "measurement_concept_id": labs.loinc.map(loinc.set_index("concept_code").concept_id)
            .where(labs.is_mapped == 1, 0)
            .astype(int),
            "measurement_date": labs.taken_at.dt.normalize(),
            "measurement_datetime": labs.taken_at,
            "operator_concept_id": np.where(labs.is_censored, _LESS_THAN, 0),
            "value_as_number": labs.value,
            "range_low": labs.range_low,
            "range_high": labs.range_high,
            "measurement_source_value": labs.code,
            "unit_source_value": labs.unit,
            "value_source_value": labs.text,
        },
        "cohort": _stays(visits),
        "cdm_source": {"cdm_source_name": [hospital.name], "cdm_version": "5.4"},
    }
    return {name: pd.DataFrame(columns) for name, columns in tables.items()} | vocabulary.tables(terms, loinc)


def as_i2b2(hospital: Hospital) -> Tables:
    people, visits, diagnoses, labs = hospital.people, hospital.visits, hospital.diagnoses, hospital.lab_results
    diagnosis_facts = _facts(diagnoses, diagnoses.vocabulary + ":" + diagnoses.code, diagnoses.start)
    lab_facts = _facts(labs, "LAB:" + labs.code, labs.taken_at).assign(
        valtype_cd=np.where(labs.text.isna(), "N", "T"),
        tval_char=labs.text.where(labs.text.notna(), np.where(labs.is_censored, "L", "E")),
        nval_num=labs.value,
        units_cd=labs.unit,
        valueflag_cd=np.select([labs.value < labs.range_low, labs.value > labs.range_high], ["L", "H"], "N"),
    )
    local, loinc = hospital.dictionary, vocabulary.loinc(hospital.lab_tests)
    concepts = pd.DataFrame(
        {
            "concept_cd": [*"LAB:" + local.code, *"LOINC:" + loinc.concept_code],
            "name_char": [*local.name, *loinc.concept_name],
        }
    )
    tables = {
        "patient_dimension": {
            "patient_num": people.person_id,
            "sex_cd": people.sex,
            "birth_date": people.birth_year.astype(str) + "-07-01",
            "death_date": people.end.where(people.died),
        },
        "visit_dimension": {
            "encounter_num": visits.visit_id,
            "patient_num": visits.person_id,
            "start_date": visits.start,
            "end_date": visits.end,
            "inout_cd": visits.visit_type.str[0].str.upper(),
        },
        "observation_fact": pd.concat([diagnosis_facts, lab_facts], ignore_index=True),
        "concept_dimension": concepts.assign(
            concept_path="\\Labs\\" + concepts.concept_cd.str.replace(":", "\\") + "\\"
        ),
    }
    return {name: pd.DataFrame(columns) for name, columns in tables.items()}


def export(tables: Tables, folder: Path) -> Path:
    """Writes files for `load`."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, rows in tables.items():
        rows.to_parquet(folder / f"{name}.parquet", index=False)
    return folder


def _stays(visits: pd.DataFrame) -> pd.DataFrame:
    """Cohort 1 is the discharges, and cohort 2 the admissions."""
    stays = visits[visits.visit_type == "inpatient"]
    cohorts = [
        pd.DataFrame({"cohort_definition_id": number, "subject_id": stays.person_id, "cohort_start_date": day})
        for number, day in ((1, stays.end), (2, stays.start))
    ]
    return pd.concat(cohorts).drop_duplicates().assign(cohort_end_date=lambda rows: rows.cohort_start_date)


def _facts(rows: pd.DataFrame, concept_cd: pd.Series, moment: pd.Series) -> pd.DataFrame:
    facts = {"encounter_num": rows.visit_id, "patient_num": rows.person_id, "concept_cd": concept_cd}
    return pd.DataFrame(facts).assign(provider_id="@", start_date=moment, modifier_cd="@", instance_num=rows.index + 1)
