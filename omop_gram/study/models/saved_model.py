"""A model on disk: `model.json` and a safetensors file. It holds weights, codes and counts, and no patient's data."""

import hashlib
import json
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from safetensors import numpy as safetensors

from omop_gram.errors import InputError
from omop_gram.files import write_text
from omop_gram.gram.model import Gram
from omop_gram.gram.settings import Settings
from omop_gram.gram.training import best_device
from omop_gram.study.data.histories import CONTEXT, VISIT_CONTEXT
from omop_gram.study.definition import Design
from omop_gram.study.models.reader import Reader
from omop_gram.study.models.risk_model import RiskModel
from omop_gram.study.models.vocabulary import ModelVocabulary

FORMAT, FORMAT_VERSION = "omop-gram risk model", 2
DESCRIPTION_FILE = "model.json"
_FEATURES = {"context": list(CONTEXT), "visit_context": list(VISIT_CONTEXT)}  # in the order of their weights
_FEATURES_OF_FORMAT_1 = {
    "context": [
        *("age", "female", "male", "age unknown", "age squared", "visits", "recent visits", "recent stays"),
        *("recent emergencies", "days since the last visit", "days since the first visit"),
    ],
    "visit_context": ["inpatient", "emergency", "outpatient", "days since the visit before"],
}


@dataclass(frozen=True)
class Origin:
    """What a model was trained to predict, for whom, and how."""

    method: str
    seed: int
    hierarchy: Literal["ccs", "icd", "snomed"]
    design: Design
    population: str
    outcome: str
    has_target_cohort: bool
    has_outcome_cohort: bool
    is_heart_failure: bool  # then people who have it already are not scored


@dataclass(frozen=True)
class SavedModel:
    risk: RiskModel
    origin: Origin

    @cached_property
    def id(self) -> str:
        """The same for the same content, and for no other."""
        return _id(self._description, self._weights)

    def save(self, folder: Path) -> None:
        """The description is written last and names its weights, so a kill leaves either the old model or the new."""
        model_id = _id(self._description, self._weights)
        weights = folder / f"weights-{model_id}.safetensors"
        partial = weights.with_suffix(".partial")
        try:
            folder.mkdir(parents=True, exist_ok=True)
            partial.write_bytes(self._weights)
            partial.replace(weights)
            write_text(folder / DESCRIPTION_FILE, json.dumps({"id": model_id, **self._description}))
            for old in set(folder.glob(f"weights-{'?' * len(self.id)}.safetensors")) - {weights}:
                old.unlink()
        except OSError as error:
            raise InputError(f"Cannot save the model in {folder}: {error.strerror}.") from None

    @cached_property
    def _description(self) -> dict[str, Any]:
        parts = {"origin": asdict(self.origin), "settings": asdict(self.risk.settings), "features": _FEATURES}
        vocabulary = vars(self.risk.reader.vocabulary)  # `asdict` would copy it, number by number
        return {"format": FORMAT, "format_version": FORMAT_VERSION, **parts, "vocabulary": vocabulary}

    @cached_property
    def _weights(self) -> bytes:
        risk = self.risk
        arrays = {"linear": risk.linear, "blend": risk.blend}
        arrays |= {"context_scale": risk.reader.context_scale, "visit_range": risk.reader.visit_range}
        for member, network in enumerate(risk.networks):
            arrays |= {f"{member}.{name}": value.cpu().numpy() for name, value in network.state_dict().items()}
        return safetensors.save({name: np.ascontiguousarray(array) for name, array in arrays.items()})


def holds_model(folder: Path) -> bool:
    return (folder / DESCRIPTION_FILE).exists()


def check_destination(folder: Path) -> None:
    """Fails now, not after training, and never overwrites what is no model of ours."""
    if holds_model(folder):
        _read_description(folder)
    probe = folder / ".writable"
    write_text(probe, "")
    probe.unlink()


def load_model(folder: Path) -> SavedModel:
    described = _read_description(folder)
    model_id = str(described.pop("id", ""))
    try:
        weights = (folder / f"weights-{Path(model_id).name}.safetensors").read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read the weights in {folder}: {error.strerror}. Copy the whole folder.") from None
    if _id(described, weights) != model_id:
        raise InputError(f"The model in {folder} is damaged, or was edited after it was saved.")
    if described.get("features", _FEATURES_OF_FORMAT_1) != _FEATURES:
        raise InputError(f"The model in {folder} reads other features than this release computes. Retrain it.")
    arrays, settings = safetensors.load(weights), Settings(**described["settings"])
    reader = Reader(ModelVocabulary(**described["vocabulary"]), arrays["context_scale"], arrays["visit_range"])
    networks = []
    for member in range(settings.members):
        with torch.random.fork_rng(devices=[]):
            network = Gram(
                settings, len(arrays["0.basic"]), 1, reader.visit_range.shape[1], reader.context_scale.shape[1]
            )
        network.load_state_dict({name: torch.tensor(arrays[f"{member}.{name}"]) for name in network.state_dict()})
        networks.append(network.to(best_device()).eval())
    origin = Origin(**described["origin"] | {"design": Design(**described["origin"]["design"])})
    model = SavedModel(RiskModel(settings, reader, networks, arrays["linear"], arrays["blend"]), origin)
    vars(model)["id"] = model_id  # One of an older format keeps the id under which its risks are stored.
    return model


def _read_description(folder: Path) -> dict[str, Any]:
    path = folder / DESCRIPTION_FILE
    try:
        described = json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Give the folder that --save-model wrote.") from None
    except ValueError:
        raise InputError(f"{path} is damaged: it is not valid JSON.") from None
    if not isinstance(described, dict) or described.get("format") != FORMAT:
        raise InputError(f"{path} is not an omop-gram model.")
    if described.get("format_version") not in range(1, FORMAT_VERSION + 1):
        raise InputError(f"{path} was written by a newer omop-gram. Upgrade to use it.")
    return described


def _id(description: dict[str, Any], weights: bytes) -> str:
    return hashlib.sha256(json.dumps(description, sort_keys=True).encode() + weights).hexdigest()[:12]
