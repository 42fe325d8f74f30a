"""Strict UCUM on pint: is this code a unit, and how do two units convert?"""

import re
from functools import cache
from typing import Any

from lark.exceptions import LarkError
from pint import PintError
from ucumvert import PintUcumRegistry, UcumToPintTransformer, get_ucum_parser
from ucumvert.xml_util import get_units_with_full_definition

from omop_gram.errors import InputError

# ucumvert reads an equivalent as a mole and an international unit as the number one. Each gets its own dimension here.
_NOT_CONVERTIBLE = {
    "eq": "equivalents",
    "osm": "osmoles",
    "[HPF]": "high_field",
    "[LPF]": "low_field",
    "[pH]": "acidity",
}


class _Reader(UcumToPintTransformer):
    def __init__(self) -> None:
        super().__init__(PintUcumRegistry())
        arbitrary = [unit.code_cs for unit in get_units_with_full_definition() if unit.is_arbitrary]
        self.own = _NOT_CONVERTIBLE | {code: f"arbitrary{number}" for number, code in enumerate(arbitrary)}
        self.own["[iU]"] = self.own["[IU]"]
        for name in set(self.own.values()):
            self.ureg.define(f"{name}_unit = [{name}]")

    def simple_unit(self, args: list[Any]) -> Any:
        if args[-1] not in self.own:
            return super().simple_unit(args)
        multiple = super().simple_unit([args[0], "g"]).m_as("g") if len(args) == 2 else 1.0
        return self.ureg.Quantity(multiple, f"{self.own[args[-1]]}_unit")


_parser = cache(get_ucum_parser)
_reader = cache(_Reader)


@cache
def is_valid(code: str) -> bool:
    try:
        _parser().parse(code)
    except LarkError:
        return False
    # The grammar lets a bare number take an exponent (10+3); UCUM does not.
    return not re.search(r"(^|[./(])\d+[-+]\d", re.sub(r"\{.*?\}", "", code))


@cache
def quantity(code: str) -> Any:
    """One of this unit, as a pint quantity."""
    reader = _reader()
    try:
        value = reader.transform(_parser().parse(code))
    except LarkError as error:
        raise InputError(f"{code!r} is not a UCUM unit that can be converted.") from error
    return reader.ureg.Quantity(1.0 if isinstance(value, str) else value)  # A lone annotation stays a token.


def convert(
    value: float, source: str, target: str, *, grams_per_mole: float | None = None, valence: int | None = None
) -> float:
    """Convert between UCUM codes. Mass, moles and equivalents meet only through the factors that the caller gives."""
    make, one, goal = _reader().ureg.Quantity, quantity(source), quantity(target)
    if one.dimensionality == goal.dimensionality == {"[temperature]": 1}:
        return make(value * one.magnitude, one.units).m_as(goal.units) / goal.magnitude
    per_mole = [make(1.0)]
    if grams_per_mole:
        per_mole.append(make(grams_per_mole, "g/mol"))
    if valence:
        per_mole.append(make(valence, "equivalents_unit/mol"))
    try:
        for bridge in (into / out_of for into in per_mole for out_of in per_mole):
            if (one * bridge).dimensionality == goal.dimensionality:
                return value * float((one * bridge / goal).m_as(""))
    except PintError as error:
        raise InputError(f"{source} does not convert to {target} by a factor.") from error
    raise InputError(f"{source} does not convert to {target}: they measure different things.")
