"""Fills `code_ancestor`: every diagnosis code's ancestors, up to the root."""

from pathlib import Path

from omop_gram.job.hierarchy import BuiltHierarchy, build_hierarchy, store_hierarchy
from omop_gram.terminology.ahrq import read_ahrq
from omop_gram.warehouse import Warehouse
from omop_gram.warehouse.results.tables.extraction import CCS_SOURCE


def build_ccs(warehouse: Warehouse, *files: str | Path) -> BuiltHierarchy:
    """Places every diagnosis code in the CCS hierarchy.

    Args:
        files: AHRQ's files, in place of the packaged lists. Commands that rebuild the hierarchy keep that choice.

    Example:
        build_ccs(warehouse).unplaced
    """
    ahrq = read_ahrq(map(Path, files), warehouse.settings.encoding)
    with warehouse.results.run("build-ccs") as run:
        built = build_hierarchy(warehouse, "ccs", ahrq)
        run.replace(CCS_SOURCE, ahrq)
        store_hierarchy(warehouse, run, built)
    return built
