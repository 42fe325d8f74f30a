"""What lab mapping reads from a warehouse."""

import pandas as pd
import pyarrow as pa

from omop_gram.labs.catalogue import SYNONYMS, Vocabulary
from omop_gram.warehouse.connection import Warehouse
from omop_gram.warehouse.extract.lab_results import LabResults
from omop_gram.warehouse.schemas import columns
from omop_gram.warehouse.terminology import loinc_in

_AXES = {
    "Has component": "component",
    "Has property": "property",
    "Has system": "system",
    "Has scale type": "scale",
    "Has time aspect": "time",
}


def read_vocabulary(warehouse: Warehouse) -> Vocabulary:
    """The valid standard concepts, with their axes and synonyms. None, if the warehouse has no vocabulary."""
    concepts = warehouse.query(
        "omop/loinc_concept", columns(text="loinc", integer="concept_id").append(pa.field("concept_name", pa.string()))
    ).to_pandas()
    if concepts.empty:
        return Vocabulary(concepts)
    rows = warehouse.render("omop/loinc_concept")
    parts = warehouse.query(
        "omop/loinc_axis",
        columns(text="loinc relationship_id part_name"),
        loinc_concept=rows,
        relationships=list(_AXES),
    )
    axes = parts.to_pandas().pivot(index="loinc", columns="relationship_id", values="part_name").rename(columns=_AXES)
    return Vocabulary(
        concepts.join(axes, on="loinc"), warehouse.query("omop/loinc_synonym", SYNONYMS, loinc_concept=rows)
    )


def read_ontology(warehouse: Warehouse) -> Vocabulary:
    """The LOINC terms of an i2b2 ontology, under whatever names the site gave them."""
    terms = warehouse.query("i2b2/loinc_term", columns(text="code name")).to_pandas()
    terms = pd.DataFrame({"loinc": loinc_in(terms.code), "synonym": terms.name}).dropna().astype(str)
    terms["synonym"] = terms.synonym.str.replace(r"\s*\(LOINC:[^)]*\)", "", regex=True)
    names = terms.sort_values("synonym").sort_values("synonym", key=lambda names: -names.str.len(), kind="stable")
    concepts = names.drop_duplicates("loinc").rename(columns={"synonym": "concept_name"})
    return Vocabulary(concepts.assign(concept_id=None), pa.Table.from_pandas(terms, SYNONYMS, preserve_index=False))


def read_patient_bands(warehouse: Warehouse, bands: int) -> pd.DataFrame:
    schema = columns(text="source code unit", integer="band n_patients", number="total")
    return LabResults(warehouse).query("patient_band", schema, bands=bands).to_pandas()
