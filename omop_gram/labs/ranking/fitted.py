"""What ships fitted: the ranker's and the pair model's weights, reference figures, and how common each test is."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from omop_gram import files
from omop_gram.errors import InputError
from omop_gram.labs.ranking.network import Network
from omop_gram.labs.reference import read_reference, write_reference

FORMAT_VERSION = 1
SHIPPED = Path(__file__).parents[1] / "shipped"
POPULARITY = ["listed", "network"]  # From LOINC's list of common tests and from OHDSI's sites; 1 is the commonest.


@dataclass(frozen=True)
class Fitted:
    ranker: Network
    pairs: Network
    reference: pd.DataFrame
    popularity: pd.DataFrame  # loinc, its usual unit in ucum, and POPULARITY

    @classmethod
    def read(cls, folder: str | Path | None = None) -> Fitted:
        folder = Path(folder or SHIPPED)
        try:
            weights = json.loads((folder / "weights.json").read_text("utf-8"))
            if weights["format_version"] != FORMAT_VERSION:
                raise InputError(f"The weights in {folder} have another format than this omop-gram reads.")
            networks = [
                Network(**{part: np.array(values, np.float32) for part, values in weights[name].items()})
                for name in ("ranker", "pairs")
            ]
        except OSError, ValueError, KeyError, TypeError:
            raise InputError(f"{folder} holds no fitted lab mapping that can be read.") from None
        popularity = files.read_table(folder / "popularity.csv", ["loinc", "ucum", *POPULARITY])
        popularity = pd.DataFrame(
            {"loinc": popularity.loinc, "ucum": popularity.ucum}
            | {name: files.numbers(popularity, name) for name in POPULARITY}
        )
        return cls(networks[0], networks[1], read_reference(folder / "reference.csv"), popularity)

    def write(self, folder: Path) -> None:
        networks = {
            name: {part: values.astype(float).round(4).tolist() for part, values in vars(network).items()}
            for name, network in (("ranker", self.ranker), ("pairs", self.pairs))
        }
        files.write_text(folder / "weights.json", json.dumps({"format_version": FORMAT_VERSION, **networks}) + "\n")
        write_reference(self.reference, folder / "reference.csv")
        files.write_csv(self.popularity, folder / "popularity.csv")


def popularity_of_rank(rank: pd.Series) -> pd.Series:
    """1 for the commonest test, about 0.3 for the 2,000th, 0 for one without a rank."""
    return (1 - np.log(rank.where(rank > 0) / 30 + 1) / 6).clip(0.05).fillna(0)
