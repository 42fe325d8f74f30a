"""Finds the local codes that are the same test, by the method of Griffier et al. and by ours."""

import io
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from omop_gram import files
from omop_gram.errors import InputError
from omop_gram.files.protection import refuse_overwriting
from omop_gram.job.extraction import ensure_labs
from omop_gram.labs.codes import KEY
from omop_gram.labs.linking.grouping import TEST_SHARE, Comparison, Linker, compare, name_lots
from omop_gram.progress import step
from omop_gram.warehouse import Warehouse
from omop_gram.warehouse.extract.local_codes import File, listed, local_codes, make_ranker

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class GroupedLabs:
    groups: pd.DataFrame  # A row for each code: its group, the group's LOINC code if any, and the link's probability.
    comparison: Comparison | None

    def summary(self) -> dict[str, Any]:
        sizes = self.groups.group.value_counts()
        summary = {
            "codes": len(self.groups),
            "groups_of_several": int((sizes > 1).sum()),
            "unmapped_codes_linked_to_a_mapped_one": int((self.groups.loinc != self.groups.group_loinc).sum()),
        }
        if not self.comparison:
            return summary
        return summary | {"blocking_recall": self.comparison.blocking_recall, "pair_models": self.comparison.table}


def group_labs(
    warehouse: Warehouse,
    *,
    codes: File | None = None,
    loinc: File | None = None,
    reference: File | Sequence[File] = (),
    fitted: File | None = None,
    out: File | None = None,
    plot: File | None = None,
) -> GroupedLabs:
    """Groups all codes. Where enough are mapped, also compares the pair models on a held-out 30% of the test names.

    `out` (CSV, the groups) and `plot` (SVG, the comparison) are files to write. The others are as for `map_labs`.

        groups = omop_gram.group_labs(warehouse, plot="pair_models.svg").groups
    """
    refuse_overwriting([codes, loinc, fitted, *listed(reference)], [out, plot])
    if plot and not str(plot).lower().endswith(".svg"):
        raise InputError(f"The plot is an SVG file, so {plot} should end in .svg.")
    if not codes:
        ensure_labs(warehouse)
    table = local_codes(warehouse, codes)
    answers, lots = table.loinc.to_numpy(object), name_lots(table)
    taught = table.assign(loinc=table.loinc.where(lots >= TEST_SHARE, ""))
    linker = Linker(make_ranker(warehouse, taught, loinc, reference, fitted).learn())
    with step("Comparing the pair models"):
        comparison = compare(linker, answers, lots)
    with step("Grouping codes"):
        groups = table[[*KEY, "name", "loinc"]].join(linker.groups(answers)).sort_values("group", kind="stable")
    if out:
        files.write_csv(groups, out)
    if not comparison:
        log.warning("Too few mapped codes share a LOINC code to compare the pair models, or to plot them.")
    elif plot:
        files.write_text(plot, _precision_recall(comparison))
    return GroupedLabs(groups.reset_index(drop=True), comparison)


def _precision_recall(comparison: Comparison) -> str:
    figure, text = Figure(figsize=(5.5, 4.5), layout="constrained"), io.StringIO()
    axes = figure.subplots(subplot_kw={"xlabel": "Recall", "ylabel": "Precision", "xlim": (0, 1), "ylim": (0, 1.02)})
    for row in comparison.table.itertuples():
        curve = comparison.curves[comparison.curves.model == row.model]
        (line,) = axes.plot(curve.recall, curve.precision, label=f"{row.model} (F1 {row.f1:.2f})")
        axes.plot(row.recall, row.precision, "o", color=line.get_color())
    axes.legend(loc="lower left")
    figure.savefig(text, format="svg")
    return text.getvalue()
