"""OMOP and i2b2 behind one interface. Other code calls `warehouse.layout`, and never asks which of them it is."""

from omop_gram.warehouse import tables
from omop_gram.warehouse.connection import Warehouse
from omop_gram.warehouse.layouts.i2b2.layout import I2b2
from omop_gram.warehouse.layouts.interface import Layout
from omop_gram.warehouse.layouts.omop.layout import Omop


def layout_of(warehouse: Warehouse) -> Layout:
    """An i2b2 that is only views over an OMOP warehouse is read as OMOP."""
    has_omop_records = warehouse.has("condition_occurrence") or warehouse.has("measurement")
    return I2b2(warehouse) if not has_omop_records and any(map(warehouse.has, tables.I2B2)) else Omop(warehouse)
