"""Propose, review in the browser, apply, reload and undo, on public data."""

from pathlib import Path

import pandas as pd
import pytest

from tests.browser import chromium, page  # noqa: F401
from tests.writeback.ontology import FROM_THE_DIMENSION, ONTOLOGY, I2b2Site
from tests.writeback.site import HERE, Site

TO_LOCAL_CODES = r"""
INSERT INTO concept_dimension (concept_path, concept_cd, name_char)
SELECT '\Local\' || REPLACE(REPLACE(concept_cd, 'LOINC:', 'L'), '-', '') || '\',
       REPLACE(REPLACE(concept_cd, 'LOINC:', 'LAB:'), '-', ''), MIN(SPLIT_PART(name_char, ' (', 1))
FROM concept_dimension WHERE concept_cd LIKE 'LOINC:%' GROUP BY concept_cd;
UPDATE observation_fact SET concept_cd = REPLACE(REPLACE(concept_cd, 'LOINC:', 'LAB:'), '-', '')
WHERE concept_cd LIKE 'LOINC:%';
"""


@pytest.fixture
def propose_and_review(cli, page, dsn):  # noqa: F811
    """Approves the commonest codes' first candidates, and gives those rows of the saved file."""

    def run(n_codes, *options):
        cli("map-labs", "--page", "review.html", "--dsn", dsn, *options)
        page.goto(Path("review.html").resolve().as_uri())
        for _ in range(n_codes):
            page.keyboard.press("a")
        with page.expect_download() as download:
            page.keyboard.press("s")
        download.value.save_as("saved.csv")
        rows = pd.read_csv("saved.csv", dtype=str, keep_default_na=False).query("mappingStatus == 'APPROVED'")
        assert len(rows) == n_codes
        return rows.assign(loinc=rows["ADD_INFO:loinc"], n=rows.sourceFrequency.astype(int))

    return run


def test_mimic(cli, shared, dsn, propose_and_review):
    site, data = Site(dsn), shared / "data"
    site.sql((HERE / "vocabulary.sql").read_text())
    cli("load", data / "omop/mimic4_demo", data / "vocabulary", "--dsn", dsn)
    if site.is_postgres:
        site.sql((HERE / "keys.sql").read_text())
    cli("extract", "--only", "labs", "--dictionary", data / "labs/mimic4_dictionary.csv", "--dsn", dsn)
    rows = propose_and_review(20)

    done = cli("map-labs", "apply", "saved.csv", "--backfill", "--json", "--dsn", dsn).json

    assert done["results_covered"] == done["results_backfilled"] == rows.n.sum() > 50_000
    by_code = """SELECT m.measurement_source_value, 'LOINC:' || c.concept_code, COUNT(*)
        FROM {} m JOIN concept c ON c.concept_id = m.measurement_concept_id AND c.vocabulary_id = 'LOINC'
        GROUP BY m.measurement_source_value, c.concept_code"""
    for table in ("omop_gram.mapped_measurement", "measurement"):
        assert set(site.sql(by_code.format(table))) == set(zip(rows.sourceCode, rows.loinc, rows.n, strict=True))
    cli("map-labs", "undo", done["run_id"], "--dsn", dsn)
    assert (site.ids(), site.sql(by_code.format("measurement"))) == ({}, [])


def test_i2b2_demo_with_local_codes(cli, shared, dsn, propose_and_review):
    site = I2b2Site(dsn)
    cli("load", shared / "data/i2b2_demo", "--dsn", dsn)
    site.sql(ONTOLOGY + FROM_THE_DIMENSION + TO_LOCAL_CODES)
    before = site.sql("SELECT * FROM i2b2 ORDER BY c_fullname")
    rows = propose_and_review(8, "--loinc", shared / "data/loinc/Loinc.csv.gz")

    cli("map-labs", "apply", "saved.csv", "--dsn", dsn)

    expected = set(zip(rows.sourceCode, rows.loinc, rows.n, strict=True))
    for code, loinc, n_facts in expected:
        assert {facts[code] for facts in site.facts_under(loinc).values()} == {n_facts}
    in_view = "SELECT concept_cd, 'LOINC:' || loinc, COUNT(*) FROM omop_gram.mapped_measurement WHERE loinc <> ''"
    assert set(site.sql(f"{in_view} GROUP BY concept_cd, loinc")) == expected
    cli("map-labs", "undo", "--dsn", dsn)
    assert site.sql("SELECT * FROM i2b2 ORDER BY c_fullname") == before
