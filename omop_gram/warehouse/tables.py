"""The OMOP and i2b2 tables: their names, keys and column types, and the columns of those that we use."""

import re

import pyarrow as pa

VOCABULARY = {
    "concept": "concept_id concept_name domain_id vocabulary_id concept_class_id standard_concept concept_code "
    "valid_start_date valid_end_date invalid_reason",
    "concept_ancestor": "ancestor_concept_id descendant_concept_id min_levels_of_separation max_levels_of_separation",
    "concept_class": "concept_class_id concept_class_name concept_class_concept_id",
    "concept_relationship": "concept_id_1 concept_id_2 relationship_id valid_start_date valid_end_date invalid_reason",
    "concept_synonym": "concept_id concept_synonym_name language_concept_id",
    "domain": "domain_id domain_name domain_concept_id",
    "drug_strength": "drug_concept_id ingredient_concept_id",
    "relationship": "relationship_id relationship_name is_hierarchical defines_ancestry reverse_relationship_id "
    "relationship_concept_id",
    "source_to_concept_map": "source_code source_concept_id source_vocabulary_id source_code_description "
    "target_concept_id target_vocabulary_id valid_start_date valid_end_date invalid_reason",
    "vocabulary": "vocabulary_id vocabulary_name vocabulary_reference vocabulary_version vocabulary_concept_id",
}

# Only the columns that CDM 5.3 and 5.4 share. An export's other columns are loaded too.
OMOP = {
    "cdm_source": "cdm_source_name cdm_version vocabulary_version",
    "cohort": "cohort_definition_id subject_id cohort_start_date cohort_end_date",
    "condition_occurrence": "condition_occurrence_id person_id condition_concept_id condition_start_date "
    "condition_start_datetime condition_end_date condition_type_concept_id condition_status_concept_id "
    "visit_occurrence_id condition_source_value condition_source_concept_id condition_status_source_value",
    "death": "person_id death_date death_datetime",
    "measurement": "measurement_id person_id measurement_concept_id measurement_date measurement_datetime "
    "measurement_time measurement_type_concept_id operator_concept_id value_as_number value_as_concept_id "
    "unit_concept_id range_low range_high provider_id visit_occurrence_id visit_detail_id measurement_source_value "
    "measurement_source_concept_id unit_source_value value_source_value",
    "observation": "observation_id person_id observation_concept_id observation_date observation_datetime "
    "value_as_concept_id qualifier_concept_id visit_occurrence_id observation_source_value "
    "observation_source_concept_id qualifier_source_value",
    "observation_period": "observation_period_id person_id observation_period_start_date observation_period_end_date",
    "person": "person_id gender_concept_id year_of_birth birth_datetime gender_source_value "
    "race_concept_id race_source_value ethnicity_concept_id ethnicity_source_value",
    "procedure_occurrence": "procedure_occurrence_id person_id procedure_concept_id procedure_date procedure_datetime "
    "visit_occurrence_id procedure_source_value procedure_source_concept_id",
    "visit_occurrence": "visit_occurrence_id person_id visit_concept_id visit_start_date visit_start_datetime "
    "visit_end_date visit_end_datetime",
    **{
        table: f"{table}_id"
        for table in "attribute_definition care_site cohort_definition condition_era cost device_exposure dose_era "  # noqa: SIM905
        "drug_era drug_exposure episode location note note_nlp payer_plan_period provider specimen visit_detail".split()
    },
    "episode_event": "episode_id event_id",
    "fact_relationship": "fact_id_1 fact_id_2",
    "metadata": "metadata_concept_id",
}

_AUDIT = "update_date download_date import_date sourcesystem_cd upload_id"
I2B2 = {
    "concept_dimension": f"concept_path concept_cd name_char concept_blob {_AUDIT}",
    "modifier_dimension": "modifier_path modifier_cd name_char",
    "observation_fact": "encounter_num patient_num concept_cd provider_id start_date modifier_cd instance_num "
    "valtype_cd tval_char nval_num valueflag_cd units_cd end_date",
    "patient_dimension": "patient_num vital_status_cd birth_date death_date sex_cd race_cd ethnicity_cd",
    "provider_dimension": "provider_path provider_id",
    "qt_patient_set_collection": "patient_set_coll_id result_instance_id set_index patient_num",
    "qt_query_result_instance": "result_instance_id query_instance_id result_type_id status_type_id",
    "table_access": "c_table_cd c_table_name c_hlevel c_fullname c_name",
    "visit_dimension": "encounter_num patient_num start_date end_date inout_cd",
}

# i2b2's ontology tables have these columns, under names that each site chooses.
ONTOLOGY = (
    "c_fullname c_hlevel c_name c_synonym_cd c_visualattributes c_totalnum c_basecode c_metadataxml c_facttablecolumn "
    "c_tablename c_columnname c_columndatatype c_operator c_dimcode c_comment c_tooltip m_applied_path update_date "
    "download_date import_date sourcesystem_cd valuetype_cd m_exclusion_cd c_path c_symbol"
)

KNOWN = VOCABULARY | OMOP | I2B2

# What identifies a row, where it is not the first column (with the person, in a table of patients' records).
_KEYS = {
    "cohort": "cohort_definition_id subject_id cohort_start_date",
    "concept_ancestor": "ancestor_concept_id descendant_concept_id",
    "concept_relationship": "concept_id_1 concept_id_2 relationship_id",
    "concept_synonym": "concept_id concept_synonym_name",
    "drug_strength": "drug_concept_id ingredient_concept_id",
    "observation_fact": "patient_num concept_cd modifier_cd start_date encounter_num instance_num provider_id",
    "source_to_concept_map": "source_code source_vocabulary_id target_concept_id",
    "table_access": "c_table_cd c_fullname",
    "visit_dimension": "encounter_num patient_num",
    "episode_event": "",
    "fact_relationship": "",
    "metadata": "",
}

# Endings of column names.
_TEXT_IDS = "vocabulary_id|domain_id|concept_class_id|relationship_id|production_id|unique_device_id|specimen_source_id"
_INTEGERS = (
    "_id|_id_1|_id_2|_num|_of_birth|_of_separation|_count|_days|days_supply|refills|box_size|episode_number|"
    "c_hlevel|c_totalnum|set_index|length_of_stay"
)
# Whole names.
_FLOATS = (
    "value_as_number|range_low|range_high|quantity|latitude|longitude|amount_allowed|(paid|total)_.*|"
    "(amount|numerator|denominator|dose)_value|(nval|quantity|confidence)_num"
)


def columns(table: str) -> list[str]:
    """The declared columns. A table that is not known by name is an i2b2 ontology."""
    return KNOWN.get(table, ONTOLOGY).split()


def key(table: str) -> list[str]:
    """The columns that identify a row; none where only the whole row does."""
    if table in _KEYS:
        return _KEYS[table].split()
    first, *others = columns(table)
    return [first, "person_id"] if "person_id" in others else [first]


def column_type(table: str, column: str) -> pa.DataType:
    """Both models name their columns by type. Ids are 64-bit, as real ETLs write them, and codes are always text."""
    in_i2b2 = table in I2B2 or table not in KNOWN
    if column.endswith("_datetime") or (in_i2b2 and column.endswith("_date")):
        return pa.timestamp("us")
    if column.endswith("_date"):
        return pa.date32()
    if re.fullmatch(_FLOATS, column):
        return pa.float64()
    if re.search(f"({_TEXT_IDS})$", column) or (in_i2b2 and column == "provider_id"):
        return pa.string()
    return pa.int64() if re.search(f"({_INTEGERS})$", column) else pa.string()


def schema(table: str, names: list[str] | None = None) -> pa.Schema:
    return pa.schema([(name, column_type(table, name)) for name in names or columns(table)])
