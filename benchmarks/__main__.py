"""`python -m benchmarks NAME [ARGUMENT...]` prints one JSON line for each case."""

import argparse
import importlib
from pathlib import Path

names = sorted(path.stem for path in Path(__file__).parent.glob("*.py") if "\ndef main(" in path.read_text("utf-8"))
parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("name", choices=names)
parser.add_argument("arguments", nargs=argparse.REMAINDER)
chosen = parser.parse_args()
importlib.import_module(f"benchmarks.{chosen.name}").main(chosen.arguments)
