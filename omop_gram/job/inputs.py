"""Fingerprints of all that a scheduled stage reads. Where one is as recorded, the stage would repeat itself."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from omop_gram.files.reading import readable
from omop_gram.job.extraction import ensure_panels
from omop_gram.job.hierarchy import ensure_hierarchy
from omop_gram.labs.catalogue import Vocabulary
from omop_gram.study.definition import Cohorts, Study
from omop_gram.terminology.placing import Kind
from omop_gram.warehouse import Warehouse
from omop_gram.warehouse.extract import loinc
from omop_gram.warehouse.results import freshness
from omop_gram.warehouse.results.tables.extraction import LAB_AGGREGATE
from omop_gram.warehouse.results.tables.runs import RUN
from omop_gram.warehouse.studies.reading import read_source
from omop_gram.warehouse.writeback import ledger

_COHORTS = {
    "target_cohort": "target",
    "outcome_cohort": "outcome",
    "patient_set": "patient_set",
    "cohort_table": "table",
}


def extracted(warehouse: Warehouse) -> str:
    recorded = [freshness.recorded(warehouse.results, part) for part in ("labs", "panels", "visits", "hierarchy")]
    return _of(recorded, _lab_names(warehouse))


def vocabulary_of(warehouse: Warehouse) -> Vocabulary:
    vocabulary = loinc.read_vocabulary(warehouse)
    return loinc.read_ontology(warehouse) if vocabulary.concepts.empty else vocabulary


def of_mapping(warehouse: Warehouse, vocabulary: Vocabulary, options: Mapping[str, Any]) -> str:
    if not options.get("codes"):
        ensure_panels(warehouse)
    fitted = sorted(Path(options["fitted"]).glob("*.*")) if options.get("fitted") else []
    files = [options.get("codes"), options.get("loinc"), *options.get("reference", ()), *fitted]
    return _of(
        [freshness.recorded(warehouse.results, part) for part in ("labs", "panels")],
        _lab_names(warehouse),
        vocabulary.concepts,
        vocabulary.synonyms.to_pandas(),
        ledger.decisions(warehouse),
        sorted(options.items()),
        [_content(Path(file)) for file in files if file],
    )


def scoring_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Those of `predict_hf` that a saved model does not settle."""
    return {name: options[name] for name in (*_COHORTS, "explain", "high_risk_cohort", "threshold") if name in options}


def of_scoring(warehouse: Warehouse, hierarchy: Kind, options: Mapping[str, Any]) -> str:
    chosen = Cohorts(**{field: options[name] for name, field in _COHORTS.items() if name in options})
    source = read_source(warehouse, ensure_hierarchy(warehouse, hierarchy), Study(cohorts=chosen))
    members = None if source.members is None else pd.DataFrame(source.members)
    tables = source.ancestors, source.heart_failure, source.outcomes, source.cohort, members
    return _of(freshness.recorded(warehouse.results, "visits"), *tables, scoring_options(options))


def of_report(warehouse: Warehouse) -> str:
    runs = warehouse.results.read(RUN, status="done")
    others = runs.run_id[~runs.command.isin(["run", "report", "prune"])]
    return _of(extracted(warehouse), ledger.decisions(warehouse), max(others.tolist(), default=0))


def _lab_names(warehouse: Warehouse) -> pd.DataFrame:
    return warehouse.results.read(LAB_AGGREGATE)[["source", "code", "unit", "name", "specimen", "loinc", "concept_id"]]


def _of(*inputs: object) -> str:
    summed = [freshness.frame_checksum(each) if isinstance(each, pd.DataFrame) else each for each in inputs]
    return freshness.fingerprint(summed)


def _content(path: Path) -> str:
    with readable(str(path)), path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
