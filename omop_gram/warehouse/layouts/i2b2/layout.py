"""i2b2's side of the interface."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import pandas as pd

from omop_gram.db import Sql
from omop_gram.settings import prefixes
from omop_gram.terminology.placing import Code, Relative
from omop_gram.warehouse.extract.diagnosis_terms import TermReading
from omop_gram.warehouse.layouts.i2b2 import diagnoses, ontology, paths
from omop_gram.warehouse.layouts.i2b2.value_metadata import NULL, XML_SPELLINGS
from omop_gram.warehouse.layouts.interface import Layout
from omop_gram.warehouse.schemas import columns
from omop_gram.warehouse.terminology import loinc_in
from omop_gram.warehouse.writeback.measurements import changed_mappings
from omop_gram.warehouse.writeback.plan import Plan
from omop_gram.warehouse.writeback.targets import TargetConcepts

_NOT_LABS = re.compile(r"ICD|DX|DEM|PHI|NDC|RX|MED(S|ICATIONS?)?(?![A-Z])|CPT|HCPCS|DRG", re.IGNORECASE)


class I2b2(Layout):
    name = title = "i2b2"
    needs = frozendict(
        labs=[("observation_fact", "concept_cd")],
        visits=[("observation_fact", "patient_num", "concept_cd"), ("patient_dimension", "patient_num")],
    )
    sources = frozendict(
        terminology="concept_dimension",
        labs="observation_fact",
        visits="patient_dimension visit_dimension observation_fact modifier_dimension",
    )
    lost_without = frozendict(
        patient_dimension="no diagnoses or predictions",
        observation_fact="nothing to extract",
        visit_dimension="diagnoses are grouped by date",
        concept_dimension="lab codes have no names, and local diagnoses no ICD code",
        table_access="write-back finds no ontology",
        concept="LOINC comes from --loinc or concept_dimension",
    )
    facts, code_columns = "observation_fact", ("concept_cd",)
    our_marks = frozendict(our_marks=ontology.MARKS)
    null_unit = NULL
    maps_by_concept_id = False
    backfill_refusal = "A backfill is for OMOP. i2b2 finds facts through their paths, so they are never rewritten."

    def key_lookup(self, read: Callable[[str], Sql]) -> Sql:
        described = [
            read(table) for table in ontology.tables_of(self.warehouse) if self.warehouse.has(table, "c_metadataxml")
        ]
        dimension = read(ontology.DIMENSION)
        return self.warehouse.render(
            "i2b2/term_unit", ontologies=described, dimension=dimension, xml_spellings=XML_SPELLINGS
        )

    def reasons_not_labs(self, counted: pd.DataFrame) -> pd.Series:
        numeric = counted.n_results.groupby(counted.source).sum()
        others = [source for source, count in numeric.items() if not self._is_lab_prefix(source, count > 0)]
        return ("not a lab prefix: " + counted.source).where(counted.source.isin(others))

    def unread_facts(self) -> dict[str, int]:
        others = self.warehouse.query("i2b2/other_fact_count", columns(text="reason", integer="n_rows"))
        return dict(sorted(others.to_pandas().to_numpy().tolist()))

    def lab_names(self, labs: pd.DataFrame, own: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
        """A local code is mapped when it lies right below one LOINC term."""
        named = paths.concept_paths(self.warehouse, labs.code).dropna(subset="name")
        above = paths.concepts_above(self.warehouse, labs.code[loinc_in(labs.code).isna()])
        parents = above.assign(loinc=loinc_in(above.code))[above.distance == 1].dropna(subset="loinc")
        parents = parents.drop_duplicates(["below", "loinc"]).drop_duplicates("below", keep=False)
        names = labs.code.map(named.drop_duplicates("code").set_index("code").name)
        return names, loinc_in(labs.code).fillna(labs.code.map(parents.set_index("below").loinc))

    def split_code(self, code: str, source: str = "") -> tuple[str, str]:
        return paths.split_prefix(code)

    def read_terms(self, terms: pd.DataFrame) -> list[list[TermReading]]:
        return diagnoses.read_terms(self.warehouse, terms)

    def narrowing(self, terms: pd.DataFrame) -> tuple[pd.Series, dict[str, Any]]:
        """i2b2 keeps every kind of fact in one table: only the prefixes that hold diagnoses are read again."""
        prefix = terms.source_value.map(lambda text: paths.split_prefix(text)[0])
        wanted = sorted(set(prefix[terms.code.notna()]))
        modifiers = diagnoses.doubting_modifiers(self.warehouse, wanted)
        return prefix.isin(wanted), {"prefixes": wanted, "modifiers": modifiers}

    def relatives(self, codes: list[Code]) -> dict[Code, list[Relative]]:
        return paths.relatives(self.warehouse, codes)

    def written_tables(self) -> list[str]:
        return [ontology.DIMENSION, *ontology.tables_of(self.warehouse)]

    def lacks_to_write_back(self) -> list[str]:
        """Which ontology tables get terms depends on the approvals, so any one will do."""
        stored = [table.name for table in self.warehouse.db.tables(self.warehouse.vocabulary_schema)]
        ontologies = [it for it in stored if self.warehouse.has(it, "c_basecode") and it.lower() != "table_access"]
        return self._unwritable(ontology.DIMENSION) + min(map(self._unwritable, ontologies), key=len, default=[])

    def with_changes(self, plan: Plan, vocabulary: TargetConcepts, first_id: int | None) -> Plan:
        mappings = changed_mappings(self.warehouse, plan.after.standing, {})
        return replace(plan, mappings=mappings, changes=ontology.changes(self.warehouse, plan.after, plan.usage.n_rows))

    def _is_lab_prefix(self, prefix: str, has_numbers: bool) -> bool:
        if chosen := prefixes(self.warehouse.settings.lab_prefixes):
            return prefix.upper() in chosen
        return bool(re.search("LAB|LOINC", prefix.upper()) or (has_numbers and not _NOT_LABS.match(prefix)))
