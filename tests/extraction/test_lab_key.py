"""The source, code and unit of a result, wherever the ETL put them."""

from collections import Counter

import omop_gram
from omop_gram.db import Sql, templates
from omop_gram.warehouse.schemas import columns
from tests.support import load_rows

CONCEPTS = [
    {"concept_id": 0, "vocabulary_id": "None", "concept_code": "No matching concept"},
    {"concept_id": 8840, "vocabulary_id": "UCUM", "concept_code": "mg/dL"},
    {"concept_id": 8749, "vocabulary_id": "UCUM", "concept_code": "umol/L"},
    {"concept_id": 2000000007, "vocabulary_id": "SiteLab", "concept_code": "K1", "concept_name": "Potassium"},
]


def keys(dsn, table):
    with omop_gram.connect(dsn) as warehouse:
        macros = templates.environment(warehouse.db.engine).get_template(f"{warehouse.layout}/lab_key.sql")
        rows = macros.module.keyed(warehouse.declared(table), warehouse.layout.key_lookup(warehouse.declared))
        found = warehouse.query(Sql(f"SELECT * FROM {rows} AS k"), columns(text="lab_source lab_code lab_unit"))
    return Counter(tuple(row.values()) for row in found.to_pylist())


def term(code, unit, **more):
    xml = f"<ValueMetadata><UnitValues><NormalUnits>{unit}</NormalUnits><EqualUnits>x</EqualUnits></UnitValues>"
    return {"c_hlevel": 1, "c_fullname": f"\\{code}\\{len(unit)}\\", "c_basecode": code, "c_metadataxml": xml} | more


def test_omop_falls_back_on_the_concepts(dsn):
    stored = [
        ("CREA", None, "mg/dl", 8749),
        ("CREA", 0, None, 8840),
        ("CREA", None, "@", 8749),
        ("CREA", None, None, 77),
        ("CREA", None, None, 78),
        ("CREA", None, "@", 0),
        (None, 2000000007, "%", None),
        (None, 2000000008, None, None),
        (None, 0, None, None),
    ]
    names = ["measurement_source_value", "measurement_source_concept_id", "unit_source_value", "unit_concept_id"]
    rows = [dict(zip(names, row, strict=True), measurement_id=n) for n, row in enumerate(stored)]
    load_rows(dsn, measurement=rows, concept=CONCEPTS)
    assert keys(dsn, "measurement") == Counter(
        [
            *(("", "CREA", unit) for unit in ("mg/dl", "mg/dL", "umol/L", "concept 77", "concept 78", "")),
            ("SiteLab", "K1", "%"),
            ("", "concept 2000000008", ""),
            ("", None, ""),
        ]
    )


def test_i2b2_falls_back_on_the_unit_that_the_sites_terms_agree_on(dsn):
    stored = [("A", None), ("A", "@"), ("A", "g/L"), ("B", None), ("C", None), ("D", None), ("E", "@"), ("F", None)]
    load_rows(
        dsn,
        observation_fact=[
            {"concept_cd": f"LAB:{code}", "units_cd": unit, "instance_num": n} for n, (code, unit) in enumerate(stored)
        ],
        concept_dimension=[{"concept_path": "\\F\\", "concept_cd": "LAB:F"}],
        table_access=[{"c_table_cd": name, "c_table_name": name} for name in ("meta.LABS", "more", "absent")],
        labs=[
            term("LAB:A", "g/dL"),
            term("LAB:B", "mg/dL"),
            term("LAB:C", "mg/dL", sourcesystem_cd="omop-gram/leaf"),
            term("LAB:D", "\n  <![CDATA[&#181;mol/L]]>\n"),
            term("LAB:E", ""),
            term(None, "%", c_dimcode="\\F\\"),
        ],
        more=[term("LAB:A", "g/dL"), term("LAB:A", ""), term("LAB:B", "mmol/L")],
    )
    units = ["g/dL", "g/dL", "g/L", "", "", "µmol/L", "", "%"]
    expected = [("LAB", f"LAB:{code}", unit) for (code, _), unit in zip(stored, units, strict=True)]
    assert keys(dsn, "observation_fact") == Counter(expected)
