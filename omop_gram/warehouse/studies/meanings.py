"""What each diagnosis code stands for: its ancestors, its equivalents, its disease and its name."""

from collections.abc import Mapping, Sequence

import pandas as pd

from omop_gram.study.data.records import Meanings, by_node
from omop_gram.terminology import packaged
from omop_gram.terminology.ccs import Ccs
from omop_gram.terminology.dag import node_id
from omop_gram.terminology.equivalents import equivalents
from omop_gram.terminology.placing import Code, Relative, place_codes
from omop_gram.warehouse.connection import Warehouse
from omop_gram.warehouse.results.tables.extraction import CCS_SOURCE

type Relatives = Mapping[Code, list[Relative]]


def mapped_icd(relatives: list[Relative]) -> list[str]:
    """The ICD codes that map to a code itself."""
    return [node_id(*each) for relative in relatives if not relative.distance for each in relative.icd_codes]


def read_meanings(
    warehouse: Warehouse, nodes: Sequence[str], ancestors: pd.DataFrame, relatives: Relatives
) -> Meanings:
    """A disease is a CCS category, whichever hierarchy the model reads."""
    codes = {node: (node.split(":", 1)[0], node.split(":", 1)[1]) for node in nodes}
    ccs = ancestors
    if not (ancestors.kind == "ccs_category").any():
        ccs = place_codes(
            list(codes.values()), "ccs", Ccs(warehouse.results.read(CCS_SOURCE)), lambda _: relatives
        ).ancestors
    categories = ccs[ccs.kind == "ccs_category"].drop_duplicates(["vocabulary_id", "code"])
    diseases = dict(zip(categories.vocabulary_id + ":" + categories.code, categories.ancestor_name, strict=True))

    def name(node: str, code: Code) -> str:
        own = (relative.node.name for relative in relatives.get(code, []) if not relative.distance)
        return packaged.code_name(*code) or next(own, None) or diseases.get(node, node)

    others = {node: equivalents(*code) or mapped_icd(relatives.get(code, [])) for node, code in codes.items()}
    return Meanings(
        nodes, by_node(ancestors), others, diseases, {node: name(node, code) for node, code in codes.items()}
    )
