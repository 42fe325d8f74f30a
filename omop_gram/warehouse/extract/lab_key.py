"""What the key of a lab result is looked up in. The key itself is the macro `keyed`, in each layout's lab_key.sql."""

from collections.abc import Callable

from omop_gram.db import Sql
from omop_gram.warehouse.connection import Warehouse
from omop_gram.warehouse.schemas import columns

# What XML may write in a unit or around it. `&amp;` is last, so that nothing is read twice.
_XML_SPELLINGS = (
    dict.fromkeys(["<![CDATA[", "]]>", "\n", "\r", "\t"], "")
    | {"&#181;": "µ", "&#xB5;": "µ", "&#956;": "μ", "&apos;": "'", "&quot;": '"', "&lt;": "<", "&gt;": ">"}
    | {"&amp;": "&"}
)


def key_lookup(warehouse: Warehouse, read: Callable[[str], Sql] | None = None) -> Sql:
    """The second argument of `keyed`: OMOP's concepts, or the units of i2b2's terms. `read` gives a table's rows."""
    read = read or warehouse.declared
    if warehouse.layout == "omop":
        return read("concept")
    described = [table for table in ontology_tables(warehouse) if warehouse.has(table, "c_metadataxml")]
    return warehouse.render(
        "i2b2/term_unit",
        ontologies=list(map(read, described)),
        dimension=read("concept_dimension"),
        xml_spellings=_XML_SPELLINGS,
    )


def ontology_tables(warehouse: Warehouse) -> list[str]:
    """Those that `table_access` names and that this account may read."""
    named = warehouse.query("i2b2/ontology_table", columns(text="name"))["name"].to_pylist()
    return sorted(filter(warehouse.has, {name.strip().rpartition(".")[2].lower() for name in named}))
