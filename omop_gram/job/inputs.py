"""Fingerprints of all that a scheduled stage reads. Where one is as recorded, the stage would repeat itself."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from omop_gram.files.reading import readable
from omop_gram.labs.catalogue import Vocabulary
from omop_gram.study.definition import Study
from omop_gram.warehouse import ResultTable, Warehouse
from omop_gram.warehouse.extract import loinc
from omop_gram.warehouse.results import freshness
from omop_gram.warehouse.results.tables.extraction import LAB_AGGREGATE
from omop_gram.warehouse.results.tables.runs import RUN
from omop_gram.warehouse.studies.reading import read_source
from omop_gram.warehouse.writeback import ledger

DONE, UNCHANGED = "done", "unchanged"
type Options = Mapping[str, Any]


def stands(warehouse: Warehouse, command: str, inputs: str, output: ResultTable) -> bool:
    """Whether the job ran the command on these inputs, and nobody has run it by hand since, with other options."""
    results = warehouse.results
    last = results.read(RUN, command=command, status="done").run_id.max()
    is_the_jobs = results.read(freshness.STAGE_INPUT, stage=command).run_id.tolist() == [last]
    return is_the_jobs and freshness.is_fresh(results, command, inputs, output)


@contextmanager
def recorded_apart(warehouse: Warehouse, fingerprints: Mapping[str, str]) -> Iterator[None]:
    """The stage is a run of its own, so its rows belong to a finished run even if the job then fails."""
    with warehouse.results.apart() as along:
        for name, inputs in fingerprints.items():
            freshness.record(along, name, inputs)
        yield


def extracted(warehouse: Warehouse) -> str:
    recorded = [freshness.recorded(warehouse.results, part) for part in ("labs", "panels", "visits", "hierarchy")]
    return _of(recorded, _lab_names(warehouse))


def vocabulary_of(warehouse: Warehouse) -> Vocabulary:
    vocabulary = loinc.read_vocabulary(warehouse)
    return loinc.read_ontology(warehouse) if vocabulary.concepts.empty else vocabulary


def of_mapping(warehouse: Warehouse, vocabulary: Vocabulary, options: Options) -> str:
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


def of_scoring(warehouse: Warehouse, ancestors: pd.DataFrame, study: Study, options: Options) -> str:
    source = read_source(warehouse, ancestors, study)
    members = None if source.members is None else pd.DataFrame(source.members)
    tables = source.ancestors, source.heart_failure, source.outcomes, source.cohort, members
    meanings = [sorted(each.items()) for each in (source.meanings.equivalents, source.meanings.names)]
    return _of(freshness.recorded(warehouse.results, "visits"), *tables, meanings, source.period_kind, options)


def of_training(scoring: str, study: Study, folder: Path) -> str:
    own_score = study.reporting.baseline_score
    return _of(scoring, study, folder, own_score and _content(Path(own_score)))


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
