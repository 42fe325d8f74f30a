"""OMOP's side of the interface."""

from collections.abc import Callable
from dataclasses import replace

import pandas as pd

from omop_gram.db import Sql
from omop_gram.terminology import icd
from omop_gram.terminology.placing import Code, Relative
from omop_gram.warehouse.extract.diagnosis_terms import TermReading
from omop_gram.warehouse.extract.lab_results import KEY
from omop_gram.warehouse.layouts.interface import Layout
from omop_gram.warehouse.layouts.omop import diagnoses
from omop_gram.warehouse.layouts.omop.local_concepts import FIRST_ID
from omop_gram.warehouse.layouts.omop.local_rows import LocalRows
from omop_gram.warehouse.layouts.omop.source_map import SOURCE_MAP
from omop_gram.warehouse.schemas import columns
from omop_gram.warehouse.terminology import FIRST_LOCAL_CONCEPT, concepts
from omop_gram.warehouse.writeback.backfill import planned_backfill
from omop_gram.warehouse.writeback.measurements import changed_mappings
from omop_gram.warehouse.writeback.plan import Plan
from omop_gram.warehouse.writeback.targets import TargetConcepts


class Omop(Layout):
    name, title = "omop", "OMOP"
    needs = frozendict(
        labs=[("measurement", "measurement_source_value")],
        visits=[("condition_occurrence", "person_id"), ("person", "person_id")],
    )
    sources = frozendict(
        terminology="concept concept_relationship concept_ancestor concept_synonym",
        labs="measurement",
        visits="person death observation_period visit_occurrence condition_occurrence observation "
        "procedure_occurrence measurement",
    )
    lost_without = frozendict(
        person="no diagnoses or predictions",
        condition_occurrence="no diagnoses or predictions",
        measurement="no lab aggregates",
        visit_occurrence="diagnoses are grouped by date",
        observation_period="leaving is unknown, so everyone is followed to the end of the data",
        death="nobody counts as dead",
        observation="its ICD codes are missed",
        procedure_occurrence="its ICD codes are missed",
        concept="ICD codes are read from source values, and SNOMED cannot be read",
        concept_synonym="lab mapping has no synonyms",
        concept_relationship="SNOMED codes do not reach CCS, and LOINC's axes come from its names",
        concept_ancestor="SNOMED codes have no ancestors",
        vocabulary="the vocabulary's version is unknown",
        source_to_concept_map="write-back fills it if it is only empty, and skips it if it is absent",
        cohort="only the default study design, unless --cohort-table names another",
    )
    facts, code_columns = "measurement", ("measurement_source_value", "measurement_source_concept_id")
    our_marks = frozendict(first_local_concept=FIRST_LOCAL_CONCEPT)
    maps_by_concept_id = True
    written_if_present = (SOURCE_MAP,)

    def key_lookup(self, read: Callable[[str], Sql]) -> Sql:
        return read("concept")

    def reasons_not_labs(self, counted: pd.DataFrame) -> pd.Series:
        valueless = counted.groupby(KEY).n_results.transform("sum") == 0
        return pd.Series("a diagnosis code", counted.index).where(counted.source.isin(icd.REVISION_OF) & valueless)

    def lab_names(self, labs: pd.DataFrame, own: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
        own = own.sort_values("name").drop_duplicates(["source", "code"])
        names = labs[["source", "code"]].merge(own, how="left").name.astype(object).set_axis(labs.index)
        local = self.warehouse.query("omop/local_code_name", columns(text="code name")).to_pandas()
        targets = concepts(self.warehouse, labs.concept_id.dropna().tolist())
        loincs = targets.concept_code[targets.vocabulary_id == "LOINC"]
        return names.fillna(labs.code.map(local.set_index("code").name)), labs.concept_id.map(loincs)

    def read_terms(self, terms: pd.DataFrame) -> list[list[TermReading]]:
        return diagnoses.read_terms(self.warehouse, terms)

    def relatives(self, codes: list[Code]) -> dict[Code, list[Relative]]:
        return diagnoses.relatives(self.warehouse, codes)

    def written_tables(self) -> list[str]:
        return ["concept", "concept_relationship", "vocabulary", SOURCE_MAP]

    def lacks_to_write_back(self) -> list[str]:
        written = [table for table in self.written_tables() if table != SOURCE_MAP or self.warehouse.has(table)]
        return [lack for table in written for lack in self._unwritable(table)]

    def with_changes(self, plan: Plan, vocabulary: TargetConcepts, first_id: int | None) -> Plan:
        local = LocalRows(self.warehouse, plan.after, plan.usage, first_id or FIRST_ID)
        before, after, backfill = plan.before, local.ledger, plan.backfill
        mappings = changed_mappings(self.warehouse, after.standing, local.ids)
        if (before.backfills or after.backfills) and (after is not before or mappings is not None):
            backfill = planned_backfill(self.warehouse, plan.usage, before, after, local.ids)
        changes = local.changes(vocabulary, backfill.leaves(plan.usage).concept_ids)
        return replace(plan, after=after, changes=changes, mappings=mappings, backfill=backfill)
