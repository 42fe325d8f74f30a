"""Writes a site's figures by LOINC code, for other sites to map against."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from omop_gram.errors import InputError
from omop_gram.files.protection import refuse_overwriting
from omop_gram.job.extraction import ensure_labs
from omop_gram.labs import sharing
from omop_gram.labs.reference import write_reference
from omop_gram.progress import step
from omop_gram.warehouse import Warehouse
from omop_gram.warehouse.extract.local_codes import File, local_codes
from omop_gram.warehouse.extract.loinc import read_patient_bands


@dataclass(frozen=True)
class ExportedReference:
    rows: pd.DataFrame
    mapped_codes: int
    path: str

    def summary(self) -> dict[str, Any]:
        counts = {"loinc_codes": self.rows.loinc.nunique(), "rows_with_values": int(self.rows.p50.notna().sum())}
        return {"mapped_codes": self.mapped_codes, **counts, "written": self.path}


def export_reference(warehouse: Warehouse, out: File, *, codes: File | None = None) -> ExportedReference:
    """Writes the mapped codes' figures to the CSV file `out`. `codes` is a file to read in place of the warehouse's.

    It holds no local code or name, no count, no extreme, and no figure of fewer than 11 patients.

        omop_gram.export_reference(warehouse, "our_reference.csv")
    """
    refuse_overwriting([codes], [out])
    if not codes:
        ensure_labs(warehouse)
    table = local_codes(warehouse, codes)
    if not (mapped := int((table.loinc != "").sum())):
        raise InputError("No lab code is mapped to LOINC yet, so there is nothing to export.")
    if codes:
        table = sharing.from_deciles(table)
    else:
        with step("Averaging each patient's results"):
            table = sharing.from_bands(table, read_patient_bands(warehouse, sharing.BANDS))
    rows = sharing.shareable(table)
    write_reference(rows, out)
    return ExportedReference(rows, mapped, str(out))
