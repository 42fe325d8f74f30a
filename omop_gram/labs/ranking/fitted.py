"""What ships fitted: the ranker's and the pair model's weights, reference figures, and how common each test is."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from omop_gram import files
from omop_gram.errors import InputError
from omop_gram.files.formats import Format
from omop_gram.labs.ranking import features
from omop_gram.labs.ranking.network import Network
from omop_gram.labs.reference import read_reference, write_reference

SHIPPED = Path(__file__).parents[1] / "shipped"
_FEATURES = {"ranker": features.RANKER, "pairs": features.PAIRS}
POPULARITY = ["listed", "network"]  # From LOINC's list of common tests and from OHDSI's sites; 1 is the commonest.


def _with_names(weights: dict) -> dict:
    return {name: weights[name] | {"features": names} for name, names in _FEATURES.items()}


FORMAT = Format[dict](migrations=(_with_names,))


@dataclass(frozen=True)
class Fitted:
    ranker: Network
    pairs: Network
    reference: pd.DataFrame
    popularity: pd.DataFrame  # loinc, its usual unit in ucum, and POPULARITY

    @classmethod
    def read(cls, folder: str | Path | None = None) -> Fitted:
        """What `write` left in a folder; by default, what ships."""
        folder = Path(folder or SHIPPED)
        try:
            weights = json.loads((folder / "weights.json").read_text("utf-8"))
            weights = FORMAT.migrated(weights, weights["format_version"], folder / "weights.json")
            ranker, pairs = (_network(weights[name], names, folder) for name, names in _FEATURES.items())
        except OSError, ValueError, KeyError, TypeError:
            raise InputError(f"{folder} holds no fitted lab mapping that can be read.") from None
        popularity = files.read_table(folder / "popularity.csv", ["loinc", "ucum", *POPULARITY])
        popularity = pd.DataFrame(
            {"loinc": popularity.loinc, "ucum": popularity.ucum}
            | {name: files.numbers(popularity, name) for name in POPULARITY}
        )
        return cls(ranker, pairs, read_reference(folder / "reference.csv"), popularity)

    def write(self, folder: Path) -> None:
        """Three files: the weights under their features' names, the reference figures, and the popularity."""
        networks = {
            name: {"features": _FEATURES[name]}
            | {part: values.astype(float).round(4).tolist() for part, values in vars(network).items()}
            for name, network in (("ranker", self.ranker), ("pairs", self.pairs))
        }
        files.write_text(folder / "weights.json", json.dumps({"format_version": FORMAT.version, **networks}) + "\n")
        write_reference(self.reference, folder / "reference.csv")
        files.write_csv(self.popularity, folder / "popularity.csv")


def _network(stored: dict, names: tuple[str, ...], folder: Path) -> Network:
    """With its weights in the order of `names`."""
    given = list(stored.pop("features"))
    if different := sorted(set(given) ^ set(names)):
        raise InputError(
            f"The weights in {folder} were fitted on other features than this omop-gram measures "
            f"({', '.join(different)}). Fit them again."
        )
    parts = {part: np.array(values, np.float32) for part, values in stored.items()}
    if not len(parts["direct"]) == len(parts["inner"]) == len(given) == len(names):
        raise ValueError("Each feature must have one row of weights.")
    order = [given.index(name) for name in names]
    return Network(parts["direct"][order], parts["inner"][order], parts["bias"], parts["outer"])


def popularity_of_rank(rank: pd.Series) -> pd.Series:
    """1 for the commonest test, about 0.3 for the 2,000th, 0 for one without a rank."""
    return (1 - np.log(rank.where(rank > 0) / 30 + 1) / 6).clip(0.05).fillna(0)
