"""An i2b2 term's c_metadataxml, which names the unit in which a query by value compares the numbers below it."""

import html
import re
from collections.abc import Sequence
from datetime import datetime
from xml.etree import ElementTree

from omop_gram.labs.units.spelling import same_scale

NULL = "@"
# What XML may write in a unit or around it. `&amp;` is last, so that nothing is read twice.
XML_SPELLINGS = (
    dict.fromkeys(["<![CDATA[", "]]>", "\n", "\r", "\t"], "")
    | {"&#181;": "µ", "&#xB5;": "µ", "&#956;": "μ", "&apos;": "'", "&quot;": '"', "&lt;": "<", "&gt;": ">"}
    | {"&amp;": "&"}
)


def units_of(xml: str | None) -> set[str]:
    """ConvertingUnits do not count: i2b2 converts nothing unless a site switches that on."""
    found = re.findall(r"<(?:NormalUnits|EqualUnits)>([^<]*)</", xml or "")
    return {html.unescape(unit).strip() for unit in found} - {"", NULL}


def are_on_its_scale(units: Sequence[str], xml: str | None, test_name: str) -> bool:
    return all(any(same_scale(unit, own, test_name) for own in units_of(xml)) for unit in units)


def value_metadata(loinc: str, name: str, units: Sequence[str], created: datetime) -> str | None:
    """For numbers in spellings of one unit. Numbers on several scales get none, so that i2b2 offers no such query."""
    normal, *others = units
    if not all(same_scale(normal, other, name) for other in others):
        return None
    root = ElementTree.Element("ValueMetadata")
    fields = {
        "Version": "3.02",
        "CreationDateTime": f"{created:%m/%d/%Y %H:%M:%S}",
        "TestID": f"LOINC:{loinc}",
        "TestName": name,
        "DataType": "Float",
        "Loinc": loinc,
        "Flagstouse": "HL",
        "Oktousevalues": "Y",
    }
    for tag, text in fields.items():
        ElementTree.SubElement(root, tag).text = text
    unit_values = ElementTree.SubElement(root, "UnitValues")
    for tag, unit in [("NormalUnits", normal), *(("EqualUnits", unit) for unit in units)]:
        ElementTree.SubElement(unit_values, tag).text = unit
    return '<?xml version="1.0"?>' + ElementTree.tostring(root, "unicode")
