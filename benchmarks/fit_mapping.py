"""Fits what lab mapping ships with: `python -m benchmarks fit_mapping [--without SITE] [--out FOLDER]`."""

import argparse
import json
import tempfile
from functools import cache
from pathlib import Path

import omop_gram
from benchmarks import DATA
from omop_gram.labs.fitting.public_sets import SITES, PublicSets
from omop_gram.labs.fitting.training import Fitter
from omop_gram.labs.ranking.fitted import SHIPPED
from omop_gram.warehouse.extract.loinc import read_vocabulary


@cache
def public_sets() -> PublicSets:
    with tempfile.TemporaryDirectory() as folder, omop_gram.connect(f"duckdb:///{folder}/loinc.duckdb") as warehouse:
        omop_gram.load(warehouse, DATA / "vocabulary")
        return PublicSets(DATA, read_vocabulary(warehouse))


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks fit_mapping", description=__doc__)
    parser.add_argument("--without", choices=SITES)
    parser.add_argument("--out", type=Path, default=SHIPPED)
    chosen = parser.parse_args(arguments)
    sites = [site for site in SITES if site != chosen.without]
    Fitter(public_sets()).fit(sites).write(chosen.out)
    print(json.dumps({"fitted_on": sites, "folder": str(chosen.out)}))
