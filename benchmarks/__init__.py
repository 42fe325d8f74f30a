"""Measurements beside their baselines. Each module with a `main(arguments)` is one benchmark."""

import os
from pathlib import Path

# The one setting for public data. docs/design/public-data.md says what the folder holds.
SHARED = Path(os.environ.get("OMOP_GRAM_SHARED", Path(__file__).resolve().parents[2] / "shared"))
DATA = SHARED / "data"
