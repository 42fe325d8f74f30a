"""General laboratory knowledge as small tables. A language model wrote them; they hold no hospital's mappings."""

import csv
from functools import cache
from importlib.resources import files


@cache
def rows(name: str) -> list[dict[str, str]]:
    with files(__name__).joinpath(f"{name}.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def choices(cell: str) -> list[str]:
    return [choice for choice in cell.split("|") if choice]
