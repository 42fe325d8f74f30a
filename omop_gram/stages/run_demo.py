"""Runs the whole job on a generated warehouse."""

import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import omop_gram
from omop_gram import demo as synthetic
from omop_gram.errors import InputError
from omop_gram.files import write_csv, write_text
from omop_gram.progress import step
from omop_gram.settings import FILE, Settings
from omop_gram.stages.labs.map_labs import MappedLabs
from omop_gram.stages.prediction.predict import Predicted
from omop_gram.warehouse import Warehouse, tables
from omop_gram.warehouse.results.tables.runs import RUN

_SETTINGS = """# Synthetic data. In this folder, try: omop-gram map-labs apply review.usagi.csv --accept-confident

[map-labs]
review = "review.usagi.csv"
page = "review.html"

[report]
out = "report.html"
"""


@dataclass(frozen=True)
class Demonstrated:
    folder: Path
    mapped: MappedLabs
    predicted: Predicted
    report: Path

    def summary(self) -> dict[str, Any]:
        model = self.predicted.summary()
        return {
            "data": "synthetic: nobody is real, and the figures mean nothing clinically",
            "lab_codes": self.mapped.summary()["statuses"],
            **{name: model[name] for name in ("test", "verdict", "scored")},
            "folder": self.folder,
            "review_page": self.mapped.written["page"],
            "report": self.report,
        }


def run_demo(
    folder: str | Path = "omop-gram-demo", *, patients: int = 6000, seed: int = 0, **settings: str
) -> Demonstrated:
    """Only a `dsn` given here is used: one from the environment or the settings file may well be production's."""
    folder = Path(folder).resolve()
    chosen = Settings(**settings)
    is_in_folder = "dsn" not in settings
    if is_in_folder:
        folder.mkdir(parents=True, exist_ok=True)
        chosen = replace(chosen, dsn=f"duckdb:///{folder / 'warehouse.duckdb'}")
    with Warehouse(chosen) as warehouse, tempfile.TemporaryDirectory() as exports:
        with step(f"Generating {patients:,} synthetic patients"):
            hospital = synthetic.generate(patients, seed=seed)
            _refuse_if_in_use(warehouse, hospital.name)
            synthetic.export(synthetic.as_omop(hospital), Path(exports))
            write_csv(hospital.dictionary, folder / "dictionary.csv")
        omop_gram.load(warehouse, exports)
        omop_gram.extract(warehouse, dictionary=folder / "dictionary.csv")
        omop_gram.build_ccs(warehouse)
        mapped = omop_gram.map_labs(warehouse, review=folder / "review.usagi.csv", page=folder / "review.html")
        # Cross-validation would take six times as long, to sharpen figures that mean nothing here.
        predicted = omop_gram.predict_hf(warehouse, save_model=folder / "model", folds=1)
        report = omop_gram.write_report(warehouse, folder / "report.html")
    if is_in_folder and not (folder / FILE).exists():
        write_text(folder / FILE, _SETTINGS)
    return Demonstrated(folder, mapped, predicted, report.path)


def _refuse_if_in_use(warehouse: Warehouse, name: str) -> None:
    """The same demo again changes no row. Anything else must not be mixed with it."""
    is_in_use = any(map(warehouse.has, tables.KNOWN)) or len(warehouse.results.read(RUN, status="done"))
    if is_in_use and warehouse.source_name() != name:
        raise InputError(
            f"{warehouse.db.location} already holds other data or results, and the demo will not add to them. "
            "Choose another --folder, an empty database, or new schemas with --cdm-schema and --results-schema."
        )
