from pathlib import Path

import pandas as pd
import pytest

from tests.labs.site import concept_rows
from tests.support import load_rows, write_rows


@pytest.fixture
def vocabulary(duckdb_dsn):
    """A small LOINC in the default warehouse."""
    load_rows(duckdb_dsn, concept=concept_rows())


@pytest.fixture
def mapped(cli):
    """Runs map-labs on rows of codes, and returns the candidates file."""

    def run(rows, *options):
        cli("map-labs", "--codes", write_rows(Path("codes.csv"), rows), "--candidates", "out.csv", *options)
        return pd.read_csv("out.csv", dtype=str, keep_default_na=False).astype({"rank": int, "probability": float})

    return run
