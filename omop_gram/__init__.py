"""Lab mapping to LOINC and heart-failure prediction with GRAM, on OMOP and i2b2 warehouses.

Every command is a function here that takes the warehouse from `connect` and returns data frames.
"""

import sys

from omop_gram.errors import InputError, OmopGramError, UnreachableError

__all__ = [
    "Cohorts",
    "Design",
    "InputError",
    "OmopGramError",
    "Reporting",
    "Study",
    "Training",
    "UnreachableError",
    "Warehouse",
    "apply_mappings",
    "audit_labs",
    "backfill_mappings",
    "build_ccs",
    "check",
    "compare",
    "connect",
    "export_reference",
    "extract",
    "group_labs",
    "load",
    "map_labs",
    "predict",
    "predict_hf",
    "predict_next",
    "prune",
    "rebind",
    "replay_mappings",
    "run",
    "run_demo",
    "undo_mappings",
    "validate",
    "write_report",
]

# Each is imported when first used, so that `--help` needs neither pandas nor torch. The `lazy` keyword would say the
# same, but this file must also be read by older Pythons, where gram/ runs by itself.
__lazy_modules__ = [
    "omop_gram.warehouse",
    "omop_gram.study.definition",
    *(f"omop_gram.stages.{folder}{name}" for folder in ("", "labs.", "prediction.") for name in __all__),
]

if sys.version_info >= (3, 15):
    from omop_gram.stages.build_ccs import build_ccs
    from omop_gram.stages.check import check
    from omop_gram.stages.extract import extract
    from omop_gram.stages.labs.apply_mappings import apply_mappings
    from omop_gram.stages.labs.audit_labs import audit_labs
    from omop_gram.stages.labs.backfill_mappings import backfill_mappings
    from omop_gram.stages.labs.export_reference import export_reference
    from omop_gram.stages.labs.group_labs import group_labs
    from omop_gram.stages.labs.map_labs import map_labs
    from omop_gram.stages.labs.replay_mappings import replay_mappings
    from omop_gram.stages.labs.undo_mappings import undo_mappings
    from omop_gram.stages.load import load
    from omop_gram.stages.prediction.compare import compare
    from omop_gram.stages.prediction.predict import predict, predict_hf
    from omop_gram.stages.prediction.predict_next import predict_next
    from omop_gram.stages.prediction.validate import validate
    from omop_gram.stages.prune import prune
    from omop_gram.stages.rebind import rebind
    from omop_gram.stages.run import run
    from omop_gram.stages.run_demo import run_demo
    from omop_gram.stages.write_report import write_report
    from omop_gram.study.definition import Cohorts, Design, Reporting, Study, Training
    from omop_gram.warehouse import Warehouse, connect
