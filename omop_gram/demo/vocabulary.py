"""A small vocabulary for the generated hospital. LOINC and ICD codes are real; concept ids are made up."""

from typing import NamedTuple

import pandas as pd

from omop_gram.demo.diseases import HEART_FAILURE
from omop_gram.demo.hospital import NAME
from omop_gram.terminology import packaged
from omop_gram.terminology.ccs import CHAPTERS

_HEART_FAILURE = (316139, "84114007")  # OHDSI's id and SNOMED's code, by which the outcome is found.
_VALID = {"valid_start_date": pd.Timestamp("1970-01-01"), "valid_end_date": pd.Timestamp("2099-12-31")}


class Terms(NamedTuple):
    condition_columns: dict[str, object]
    concepts: pd.DataFrame
    ancestors: pd.DataFrame | None = None


def loinc(tests: pd.DataFrame) -> pd.DataFrame:
    listed = tests.dropna(subset="loinc").drop_duplicates("loinc")
    return _concepts(1_000_000, "LOINC", listed.loinc, listed.loinc_name, "Measurement", "Lab Test", "S")


def icd_concepts(diagnoses: pd.DataFrame) -> Terms:
    used = diagnoses[["vocabulary", "code"]].drop_duplicates().sort_values(["vocabulary", "code"])
    names = pd.Series([packaged.code_name(*code) or code[1] for code in used.to_numpy()])
    concepts = _concepts(2_000_000, used.vocabulary.to_numpy(), used.code, names, "Condition", "Billing code", None)
    ids = diagnoses.join(concepts.set_index(["vocabulary_id", "concept_code"]), on=["vocabulary", "code"]).concept_id
    columns = {"condition_concept_id": 0, "condition_source_concept_id": ids, "condition_source_value": diagnoses.code}
    return Terms(columns, concepts)


def snomed(diagnoses: pd.DataFrame) -> Terms:
    """Each disease lies below a concept for its kind, and that below one for its organ system."""
    leaves = diagnoses[["icd9", "category"]].drop_duplicates().sort_values("icd9")
    chapter_of = {str(category): name for name, held in CHAPTERS for category in held}
    kinds = leaves.category.map(lambda category: packaged.ccs_categories()[category][0])
    levels = ["Disorder " + leaves.icd9, kinds, "Any of: " + leaves.category.map(chapter_of)]
    names = pd.concat(levels).drop_duplicates()
    codes = pd.Series(range(990_000_000, 990_000_000 + len(names))).astype(str)
    concepts = _concepts(3_000_000, "SNOMED", codes, names, "Condition", "Disorder", "S")
    is_outcome = concepts.concept_name == packaged.ccs_categories()[HEART_FAILURE][0]
    concepts.loc[is_outcome, ["concept_id", "concept_code"]] = _HEART_FAILURE
    ids = concepts.set_index("concept_name").concept_id
    pairs = [
        pd.DataFrame(
            {"ancestor_concept_id": levels[high].map(ids), "descendant_concept_id": levels[low].map(ids)}
        ).assign(min_levels_of_separation=high - low, max_levels_of_separation=high - low)
        for high in range(len(levels))
        for low in range(high + 1)
    ]
    columns: dict[str, object] = {"condition_concept_id": ("Disorder " + diagnoses.icd9).map(ids)}
    return Terms(columns, concepts, pd.concat(pairs).drop_duplicates())


def tables(terms: Terms, loinc: pd.DataFrame) -> dict[str, pd.DataFrame]:
    none = _concepts(0, "None", pd.Series(["No matching concept"]), pd.Series(["None"]), "Metadata", "Undefined", None)
    concepts = pd.concat([none, loinc, terms.concepts], ignore_index=True)
    vocabularies = concepts.vocabulary_id.unique()
    standard = concepts.concept_id[concepts.standard_concept == "S"]
    found = {
        "concept": concepts,
        "vocabulary": pd.DataFrame({"vocabulary_id": vocabularies, "vocabulary_name": vocabularies}).assign(
            vocabulary_reference=NAME, vocabulary_version="synthetic", vocabulary_concept_id=0
        ),
        "concept_relationship": pd.DataFrame(
            {"concept_id_1": standard, "concept_id_2": standard, "relationship_id": "Maps to", **_VALID}
        ),
        "source_to_concept_map": pd.DataFrame({"source_code": pd.Series(dtype=str)}),
    }
    return found if terms.ancestors is None else found | {"concept_ancestor": terms.ancestors}


def _concepts(
    first_id: int, vocabulary: object, codes: pd.Series, names: pd.Series, domain: str, kind: str, standard: str | None
) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "concept_id": range(first_id, first_id + len(codes)),
            "concept_name": names.to_numpy(),
            "domain_id": domain,
            "vocabulary_id": vocabulary,
            "concept_class_id": kind,
            "standard_concept": standard,
            "concept_code": codes.to_numpy(),
            **_VALID,
        }
    )
