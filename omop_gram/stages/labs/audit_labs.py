"""Checks the mappings that a warehouse already has."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from omop_gram import files
from omop_gram.errors import InputError
from omop_gram.files.protection import refuse_overwriting
from omop_gram.job.extraction import ensure_labs
from omop_gram.labs.audit import findings
from omop_gram.warehouse import Warehouse
from omop_gram.warehouse.extract.local_codes import File, has_concept, listed, local_codes, make_ranker


@dataclass(frozen=True)
class AuditedLabs:
    checked: int
    unchecked: int  # Mapped to something that is no valid LOINC code here.
    findings: pd.DataFrame  # The commonest code first: the mapping, its `problem`, and `better_loinc` if there is one.

    def summary(self) -> dict[str, Any]:
        shown = self.findings[["code", "unit", "loinc", "problem", "better_loinc", "better_concept_name"]]
        counts = {"checked": self.checked, "unchecked": self.unchecked, "flagged": len(shown)}
        return counts | {"findings": shown.astype(object).fillna("")}


def audit_labs(
    warehouse: Warehouse,
    *,
    codes: File | None = None,
    loinc: File | None = None,
    reference: File | Sequence[File] = (),
    fitted: File | None = None,
    out: File | None = None,
) -> AuditedLabs:
    """Lists the mappings whose unit, values, name or specimen contradict their LOINC code. Changes none.

    `out` is a CSV file to write the findings to. The other arguments are those of `map_labs`.

        findings = omop_gram.audit_labs(warehouse, loinc="Loinc.csv").findings
    """
    refuse_overwriting([codes, loinc, fitted, *listed(reference)], [out])
    if not codes:
        ensure_labs(warehouse)
    table = local_codes(warehouse, codes)
    if not (table.loinc != "").any():
        raise InputError("No lab code is mapped to LOINC yet, so there is nothing to audit.")
    ranker = make_ranker(warehouse, table, loinc, reference, fitted)  # Not trained here: it would learn the faults.
    found = findings(ranker)
    if out:
        files.write_csv(found, out)
    n_mapped, n_checked = int((table.is_mapped | has_concept(table)).sum()), len(ranker.mapped.rows)
    return AuditedLabs(n_checked, n_mapped - n_checked, found)
